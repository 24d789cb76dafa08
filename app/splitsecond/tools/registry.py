"""The registry of tools, and the limits on a call. No call and no server can make it raise."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from pydantic_core import from_json

from splitsecond.errors import PlainError
from splitsecond.suspension import running_timeout
from splitsecond.tools.attachment_search import SEARCH
from splitsecond.tools.calculator.answer import CALCULATOR
from splitsecond.tools.clock import CLOCK
from splitsecond.tools.mcp.config_file import InvalidEntry, McpEntry, read_servers
from splitsecond.tools.mcp.connection import McpConnection, ServerState
from splitsecond.tools.mcp.log_file import ServerLog
from splitsecond.tools.registered_tool import RegisteredTool, ToolContext, ToolError, ToolResult

CALL_TIMEOUT_S = 30.0
CONNECT_TIMEOUT_S = 30.0  # npx and uvx may have to download the server first.
REFRESH_TIMEOUT_S = 2.0
MAX_RESULT_CHARACTERS = 4000

_BUILT_IN = {registered.tool.name: registered for registered in (CALCULATOR, CLOCK, SEARCH)}

log = logging.getLogger(__name__)


class ToolRegistry:
    def __init__(
        self,
        config: Path | None,
        log_path: Path | None = None,
        *,
        call_s: float = CALL_TIMEOUT_S,
        connect_s: float = CONNECT_TIMEOUT_S,
    ) -> None:
        self._config = config
        self.log = ServerLog(log_path)
        self._call_s = call_s
        self._connect_s = connect_s
        self._connections: dict[str, McpConnection] = {}
        self._unstarted: asyncio.Queue[McpConnection] = asyncio.Queue()
        self._reread_config()

    @property
    def tools(self) -> Mapping[str, RegisteredTool]:
        """Return the tools by name, in an order that is stable so that prompts stay cached."""
        tools = dict(_BUILT_IN)
        for connection in self._connections.values():
            tools |= connection.tools
        return tools

    @property
    def servers(self) -> Sequence[ServerState]:
        """Return the servers' states. An unusable config file is listed as a failed server."""
        return [connection.state for connection in self._connections.values()]

    async def run(self) -> None:
        """Keep the servers connected until cancelled, and then wait for them to end."""
        connection = await self._unstarted.get()  # No log is opened until there is a server.
        with self.log.opened():
            async with anyio.create_task_group() as tasks:
                while True:
                    tasks.start_soon(connection.run, self.log)
                    connection = await self._unstarted.get()

    async def refresh(self) -> None:
        """Reread the config file, retry the failed servers, and wait a moment for them."""
        self._reread_config()
        for connection in self._connections.values():
            connection.retry()
        await self._settled_within(REFRESH_TIMEOUT_S)

    async def settled(self) -> None:
        # Loading the SDK, or ending a server's last process, comes before the time to connect.
        await self._settled_within(self._connect_s + 10)

    async def use(self, name: str, arguments: str, context: ToolContext) -> ToolResult:
        try:
            if not (registered := self.tools.get(name)):
                raise ToolError(f'There is no tool "{name}".')
            async with running_timeout(self._call_s):
                text = await registered.run(_parsed(arguments), context)
        except ToolError as error:
            return ToolResult(_truncate(str(error)), is_error=True)
        except TimeoutError:
            text = f"The tool gave no result in {self._call_s:g} s, and was stopped."
            return ToolResult(text, is_error=True)
        except Exception:
            log.exception("The tool %s failed.", name)
            return ToolResult("The tool failed unexpectedly.", is_error=True)
        return ToolResult(_truncate(text) or "The tool finished, and returned nothing.")

    def _entries(self) -> dict[str, McpEntry]:
        if self._config is None:
            return {}
        try:
            return read_servers(self._config)
        except PlainError as error:
            return {self._config.name: InvalidEntry(str(error))}

    def _reread_config(self) -> None:
        """Match the connections to the file. An unchanged entry keeps its connection."""
        entries = self._entries()
        before = self._connections
        self._connections = {}
        for name, entry in entries.items():
            if name in before and before[name].entry == entry:
                self._connections[name] = before.pop(name)
            else:
                self._connections[name] = McpConnection(name, entry, self._connect_s)
                self._unstarted.put_nowait(self._connections[name])
        for connection in before.values():
            connection.close()

    async def _settled_within(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while names := [s.name for s in self.servers if s.status == "connecting"]:
                    await self._connections[names[0]].settled()


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        value = from_json(arguments.strip().encode() or b"{}", allow_inf_nan=False)
    except ValueError as error:
        raise ToolError(f"The arguments are not JSON: {error}.") from error
    if not isinstance(value, dict):
        raise ToolError("The arguments must be a JSON object.")
    return value


def _truncate(text: str) -> str:
    if len(text) <= MAX_RESULT_CHARACTERS:
        return text
    notice = f"[Cut: these are the first {MAX_RESULT_CHARACTERS:,} of {len(text):,} characters.]"
    return f"{text[:MAX_RESULT_CHARACTERS]}\n{notice}"
