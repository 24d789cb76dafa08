"""The name and fingerprint of an MCP tool. Neither depends on what else is connected."""

import hashlib
import json
import re

from splitsecond.protocol.request import Tool
from splitsecond.tools.mcp.entries import HttpServerEntry, StdioServerEntry

MAX_NAME_CHARACTERS = 64

# Names have no dots, because some remote engines refuse them.
# A server's name has no "__", so the first "__" always divides it from the tool's.
# No built-in tool's name has one either.
_SERVER = re.compile(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*")
_TOOL = re.compile(r"[A-Za-z0-9_-]+")


def offered_name(server: str, tool: str) -> str:
    name = f"{server}__{tool}"
    if _SERVER.fullmatch(server) and _TOOL.fullmatch(tool) and len(name) <= MAX_NAME_CHARACTERS:
        return name
    server_part, tool_part = ("_".join(_TOOL.findall(part)) for part in (server, tool))
    return f"{server_part[:16]}__{tool_part[:37]}_{_digest(server, tool)[:8]}"


def fingerprint(entry: StdioServerEntry | HttpServerEntry, tool: Tool) -> str:
    """Hash a tool and its server. Omit the environment and headers, so a new key keeps trust."""
    if isinstance(entry, HttpServerEntry):
        place: object = entry.url
    else:
        place = [entry.command, entry.args, str(entry.cwd)]
    return _digest(place, tool.name, tool.description, tool.parameters)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
