"""Every tool on offer, and the limits on a call. No call and no server can make it raise."""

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
from splitsecond.tools.mcp.config_file import read_servers
from splitsecond.tools.mcp.connection import McpConnection, ServerState
from splitsecond.tools.mcp.entries import InvalidEntry, McpEntry
from splitsecond.tools.mcp.log_file import ServerLog
from splitsecond.tools.registered_tool import RegisteredTool, ToolContext, ToolError, ToolResult

CALL_S = 30.0
CONNECT_S = 30.0  # npx and uvx may have to download the server first
REFRESH_S = 2.0
MAX_RESULT_CHARACTERS = 4000

_BUILT_IN = {offer.tool.name: offer for offer in (CALCULATOR, CLOCK, SEARCH)}

log = logging.getLogger(__name__)


class ToolRegistry:
    def __init__(
        self,
        config: Path | None,
        log_path: Path | None = None,
        *,
        call_s: float = CALL_S,
        connect_s: float = CONNECT_S,
    ) -> None:
        self._config = config
        self.log = ServerLog(log_path)
        self._call_s = call_s
        self._connect_s = connect_s
        self._links: dict[str, McpConnection] = {}
        self._unstarted: asyncio.Queue[McpConnection] = asyncio.Queue()
        self._adopt(self._entries())

    @property
    def offers(self) -> Mapping[str, RegisteredTool]:
        """In an order that does not depend on who connected first, for the prompt cache."""
        served = (item for link in self._links.values() for item in link.offers.items())
        return _BUILT_IN | dict(served)

    @property
    def servers(self) -> Sequence[ServerState]:
        """A file that cannot be used is listed as one failed server, under the file's name."""
        return [link.state for link in self._links.values()]

    async def run(self) -> None:
        """Keeps the servers connected until it is cancelled, and then waits for them to end."""
        link = await self._unstarted.get()  # without servers there is no log
        with self.log.opened():
            async with anyio.create_task_group() as tasks:
                while True:
                    tasks.start_soon(link.run, self.log)
                    link = await self._unstarted.get()

    async def refresh(self) -> None:
        """Follows the file, tries failed servers again, and waits a moment for them."""
        self._adopt(self._entries())
        for link in self._links.values():
            link.retry()
        await self._settled_within(REFRESH_S)

    async def settled(self) -> None:
        # Loading the SDK, or ending a server's last process, comes before the time to connect.
        await self._settled_within(self._connect_s + 10)

    async def use(self, name: str, arguments: str, surroundings: ToolContext) -> ToolResult:
        try:
            async with running_timeout(self._call_s):
                text = await self._offer(name).run(_parsed(arguments), surroundings)
        except ToolError as error:
            return ToolResult(_cut(str(error)), is_error=True)
        except TimeoutError:
            return ToolResult(
                f"The tool gave no result in {self._call_s:g} s, and was stopped.", True
            )
        except Exception:
            log.exception("The tool %s failed.", name)
            return ToolResult("The tool failed unexpectedly.", is_error=True)
        return ToolResult(_cut(text) or "The tool finished, and returned nothing.")

    def _offer(self, name: str) -> RegisteredTool:
        if offer := self.offers.get(name):
            return offer
        raise ToolError(f'There is no tool "{name}".')

    def _entries(self) -> dict[str, McpEntry]:
        if self._config is None:
            return {}
        try:
            return read_servers(self._config)
        except PlainError as error:
            return {self._config.name: InvalidEntry(str(error))}

    def _adopt(self, entries: Mapping[str, McpEntry]) -> None:
        """A server whose entry is as it was keeps its connection."""
        before, self._links = self._links, {}
        for name, entry in entries.items():
            if name in before and before[name].entry == entry:
                self._links[name] = before.pop(name)
            else:
                self._links[name] = McpConnection(name, entry, self._connect_s)
                self._unstarted.put_nowait(self._links[name])
        for link in before.values():
            link.close()

    async def _settled_within(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while links := [k for k in self._links.values() if k.state.status == "connecting"]:
                    await links[0].settled()


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        value = from_json(arguments.strip().encode() or b"{}", allow_inf_nan=False)
    except ValueError as error:
        raise ToolError(f"The arguments are not JSON: {error}.") from error
    if not isinstance(value, dict):
        raise ToolError("The arguments must be a JSON object.")
    return value


def _cut(text: str) -> str:
    if len(text) <= MAX_RESULT_CHARACTERS:
        return text
    notice = f"[Cut: these are the first {MAX_RESULT_CHARACTERS:,} of {len(text):,} characters.]"
    return f"{text[:MAX_RESULT_CHARACTERS]}\n{notice}"
