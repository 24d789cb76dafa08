"""A server's tool's name and fingerprint. Neither depends on what else is connected."""

import hashlib
import json
import re

from splitsecond.protocol.request import Tool
from splitsecond.tools.mcp.entries import HttpServerEntry, StdioServerEntry

MAX_NAME_CHARACTERS = 64

# No dots: some remote engines refuse them. No "__" in a server's name, so that the first one
# always divides the two, and no built-in tool has one at all.
_SERVER = re.compile(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*")
_TOOL = re.compile(r"[A-Za-z0-9_-]+")


def offered_name(server: str, tool: str) -> str:
    name = f"{server}__{tool}"
    if _SERVER.fullmatch(server) and _TOOL.fullmatch(tool) and len(name) <= MAX_NAME_CHARACTERS:
        return name
    server_part, tool_part = ("_".join(_TOOL.findall(part)) for part in (server, tool))
    return f"{server_part[:16]}__{tool_part[:37]}_{_digest(server, tool)[:8]}"


def fingerprint(entry: StdioServerEntry | HttpServerEntry, tool: Tool) -> str:
    """Without the environment and the headers, so that a new key does not end trust."""
    place = (
        entry.url
        if isinstance(entry, HttpServerEntry)
        else [entry.command, entry.args, str(entry.cwd)]
    )
    return _digest(place, tool.name, tool.description, tool.parameters)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
