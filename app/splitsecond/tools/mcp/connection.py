"""The connection to one MCP server, across its sessions.

The server's tools stay registered while it is down, so that prompts do not change, and a call of
one reconnects. No tool's name or fingerprint depends on what else is connected.
"""

import asyncio
import hashlib
import json
import re
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

import anyio

from splitsecond.changes import Changes
from splitsecond.escapes import inert
from splitsecond.protocol.request import Tool
from splitsecond.tools.mcp.config_file import HttpServerEntry, InvalidEntry, McpEntry, ServerEntry
from splitsecond.tools.mcp.log_file import ServerLog
from splitsecond.tools.registered_tool import RegisteredTool, ToolContext, ToolError, ToolOutput

if TYPE_CHECKING:
    from mcp import types

    from splitsecond.tools.mcp.session import Session

McpStatus = Literal["connecting", "ready", "failed"]

MAX_NAME_CHARACTERS = 64

# Names have no dots, because some remote engines refuse them.
# A server's name has no "__", so the first "__" always divides it from the tool's.
# No built-in tool's name has one either.
_SERVER = re.compile(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*")
_TOOL = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True)
class ServerState:
    name: str
    status: McpStatus
    reason: str = ""  # This says why the server failed.


class McpConnection:
    def __init__(self, name: str, entry: McpEntry, connect_s: float) -> None:
        self.entry = entry
        self.state = ServerState(name, "connecting")
        self.tools: dict[str, RegisteredTool] = {}
        self._connect_s = connect_s
        self._changes = Changes()
        self._session: Session | None = None
        self._scope: anyio.CancelScope | None = None
        self._is_closed = False
        if isinstance(entry, InvalidEntry):
            self.close(entry.reason)

    async def run(self, log: ServerLog) -> None:
        """Connect, and reconnect after each `retry`, until the connection is closed."""
        entry = self.entry
        if self._is_closed or isinstance(entry, InvalidEntry):
            return
        try:
            with anyio.CancelScope() as self._scope, self._changes.watch() as changed:
                # The SDK takes about a second to load.
                await asyncio.to_thread(import_module, "splitsecond.tools.mcp.session")
                while True:
                    await self._connect(entry, log)
                    while self.state.status != "connecting":
                        await changed.wait()
                        changed.clear()
        except ImportError as error:
            self.close(f"The MCP SDK cannot be loaded: {error}. Install splitsecond again.")
        finally:
            self.close()

    def retry(self) -> None:
        if self.state.status == "failed":
            self._set_status("connecting")

    def close(self, reason: str = "It has been disconnected.") -> None:
        self._set_status("failed", reason)
        self._is_closed = True
        if self._scope:
            self._scope.cancel()

    async def settled(self) -> None:
        with self._changes.watch() as changed:
            while self.state.status == "connecting":
                await changed.wait()
                changed.clear()

    async def _connect(self, entry: ServerEntry, log: ServerLog) -> None:
        from splitsecond.tools.mcp.session import Session

        on_tools = partial(self._register, entry)
        on_end = partial(self._set_status, "failed")
        self._session = Session(entry, log, self._connect_s, on_tools, on_end)
        await self._session.run()

    def _set_status(self, status: McpStatus, reason: str = "") -> None:
        if not self._is_closed:
            self.state = ServerState(self.state.name, status, inert(reason))
            self._changes.announce()

    def _register(self, entry: ServerEntry, listed: "list[types.Tool]") -> None:
        self.tools = {}
        for mcp_tool in sorted(listed, key=lambda mcp_tool: mcp_tool.name):
            name = offered_name(self.state.name, mcp_tool.name)
            description = (mcp_tool.description or mcp_tool.title or "").strip()
            tool = Tool(name, description, mcp_tool.input_schema)
            digest = _fingerprint(entry, tool)
            run = partial(self._call, mcp_tool.name, digest)
            self.tools[name] = RegisteredTool(tool, run, self.state.name, digest, entry.timeout_s)
        self._set_status("ready")

    async def _call(
        self, name: str, digest: str, arguments: dict[str, Any], context: ToolContext
    ) -> ToolOutput:
        for _attempt in range(2):  # A server may forget a session that has been idle.
            session = await self._ready()
            # The user approved the tool as it was then, and it may have changed since.
            if all(tool.fingerprint != digest for tool in self.tools.values()):
                raise ToolError("The server has changed or removed this tool, so it was not run.")
            if output := await session.call(name, arguments, context.on_progress):
                return output
        raise self._failure()

    async def _ready(self) -> "Session":
        self.retry()
        await self.settled()
        if self.state.status != "ready" or not self._session:
            raise self._failure()
        return self._session

    def _failure(self) -> ToolError:
        return ToolError(f"The server failed. {self.state.reason}")


def offered_name(server: str, tool: str) -> str:
    name = f"{server}__{tool}"
    if _SERVER.fullmatch(server) and _TOOL.fullmatch(tool) and len(name) <= MAX_NAME_CHARACTERS:
        return name
    server_part, tool_part = ("_".join(_TOOL.findall(part)) for part in (server, tool))
    return f"{server_part[:16]}__{tool_part[:37]}_{_digest(server, tool)[:8]}"


def _fingerprint(entry: ServerEntry, tool: Tool) -> str:
    """Hash a tool and its server. Omit the environment and headers, so a new key keeps trust."""
    if isinstance(entry, HttpServerEntry):
        place: object = entry.url
    else:
        place = [entry.command, entry.args, str(entry.cwd)]
    return _digest(place, tool.name, tool.description, tool.parameters)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
