"""One session with an MCP server, from its handshake to the first reason for it to end."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.message import SessionMessage

from splitsecond.errors import PlainError
from splitsecond.tools.mcp.config_file import HttpServerEntry, ServerEntry, StdioServerEntry
from splitsecond.tools.mcp.content import output_of
from splitsecond.tools.mcp.log_file import ServerLog
from splitsecond.tools.mcp.transports import Streams, http_transport, stdio_transport
from splitsecond.tools.registered_tool import ToolError, ToolOutput

MAX_LISTED_TOOLS = 1000
MAX_JUNK_LINES = 500  # This counts lines in a row. A server's banner is shorter.
MAX_QUOTE_CHARACTERS = 200
LIST_TIMEOUT_S = 10.0
RELIST_PAUSE_S = 0.1
RESUBSCRIBE_PAUSE_S = 1.0


class Session:
    def __init__(
        self,
        entry: ServerEntry,
        log: ServerLog,
        connect_s: float,
        on_tools: Callable[[list[types.Tool]], None],
        on_end: Callable[[str], None],
    ) -> None:
        self._entry = entry
        self._log = log
        self._connect_s = connect_s
        self._on_tools = on_tools
        self._on_end = on_end
        self._client = Client(
            self._streams(),
            client_info=types.Implementation(name="splitsecond", version=version("splitsecond")),
            message_handler=self._on_notification,
            cache=None,
            validate_tool_results=False,
        )
        self._scope = anyio.CancelScope()  # Unlike a task's cancellation, it lets the SDK tidy up.
        self._tools_are_stale = asyncio.Event()
        self._calls: set[asyncio.Task[types.CallToolResult]] = set()
        self._reason: str | None = None
        self._junk_lines = 0
        self._refusal: httpx2.Response | None = None

    async def run(self) -> None:
        """Run until the server's process has gone. `on_end` is called earlier, at the failure."""
        self._log.unmute()
        try:
            with self._scope, self._timeout(self._connect_s) as deadline:
                async with self._client, anyio.create_task_group() as tasks:
                    tasks.start_soon(self._subscribe)
                    await self._list_tools()
                    deadline.cancel()
                    await self._keep_listing()
        except Exception as error:  # One server's failure must not affect the others.
            self._end(self._explain(error))

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Callable[[], None]
    ) -> ToolOutput | None:
        """Call a tool. Return None if the server has forgotten this session, and did not run it."""

        async def note_progress(progress: float, total: float | None, message: str | None) -> None:
            # The SDK runs this in a task of its own, which may start after the call has ended.
            if not call.done() and not call.cancelling():
                on_progress()

        self._log.unmute()
        # The call has its own task, so that cancelling it at a stuck server does not delay a stop.
        call = asyncio.create_task(
            self._client.call_tool(name, arguments, progress_callback=note_progress)
        )
        self._calls.add(call)
        call.add_done_callback(self._calls.remove)
        try:
            result = await asyncio.shield(call)
        except asyncio.CancelledError:
            call.cancel()
            self._tools_are_stale.set()  # Listing the tools tells a slow tool from a hung server.
            raise
        except SessionNotFoundError:
            self._end("It has forgotten the connection.")
            return None
        except Exception as error:
            if isinstance(error, ConnectionClosedError) or self._refusal is not None:
                self._end(self._explain(error))
            raise ToolError(f"The server failed. {self._reason or self._explain(error)}") from error
        return output_of(result)

    async def _list_tools(self) -> None:
        tools: list[types.Tool] = []
        cursor = None
        while self._client.server_capabilities.tools is not None:
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > MAX_LISTED_TOOLS:
                raise PlainError(f"It lists over {MAX_LISTED_TOOLS:,} tools.")
            if not (cursor := page.next_cursor):
                break
        if self._reason is None:
            self._on_tools([tool for tool in tools if _is_callable(tool)])

    async def _keep_listing(self) -> None:
        while True:
            await self._tools_are_stale.wait()
            self._tools_are_stale.clear()
            with self._timeout(min(LIST_TIMEOUT_S, self._connect_s)):
                await self._list_tools()
            await asyncio.sleep(RELIST_PAUSE_S)

    async def _on_notification(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_are_stale.set()

    async def _subscribe(self) -> None:
        """Subscribe to changes of the tools, as the protocol of 2026 sends none unasked."""
        tools = self._client.server_capabilities.tools
        with suppress(ListenNotSupportedError, MCPError):
            while tools and tools.list_changed:
                with suppress(SubscriptionLost):
                    async with self._client.listen(tools_list_changed=True) as notices:
                        self._tools_are_stale.set()  # They may have just changed.
                        async for _ in notices:
                            self._tools_are_stale.set()
                self._tools_are_stale.set()  # A listing shows if the server is still there.
                await asyncio.sleep(RESUBSCRIBE_PAUSE_S)

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Streams]:
        """Read through a relay, as the SDK reports a server's exit only at the next request."""
        if isinstance(self._entry, StdioServerEntry):
            transport = stdio_transport(self._entry, self._log.stream)
        else:
            transport = http_transport(self._entry, self._note_response, self._end)
        relay, relayed = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def pass_on() -> None:
            with suppress(anyio.BrokenResourceError):
                with suppress(anyio.ClosedResourceError):
                    async for message in incoming:
                        self._note_message(message)
                        await relay.send(message)
                # If the client left first, it is about to raise a better reason.
                if relay.statistics().open_receive_streams:
                    self._end(self._stopped())

        with relay, relayed:
            async with transport as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(pass_on)
                yield relayed, outgoing
                tasks.cancel_scope.cancel()

    def _note_message(self, message: SessionMessage | Exception) -> None:
        self._junk_lines = self._junk_lines + 1 if isinstance(message, Exception) else 0
        if self._junk_lines > MAX_JUNK_LINES:
            self._end(f"It keeps printing what is not MCP.{self._see_log()}")

    async def _note_response(self, response: httpx2.Response) -> None:
        """Record an HTTP error, which the SDK does not pass on. A 400 carries an MCP error."""
        only_post_is_required = isinstance(self._entry, HttpServerEntry) and not self._entry.is_sse
        if response.request.method == "POST" or not only_post_is_required:
            self._refusal = response if response.status_code > 400 else None

    @contextmanager
    def _timeout(self, seconds: float) -> Iterator[asyncio.TimerHandle]:
        timer = asyncio.get_running_loop().call_later(
            seconds, lambda: self._end(f"It gave no answer in {seconds:g} s.{self._see_log()}")
        )
        try:
            yield timer
        finally:
            timer.cancel()

    def _end(self, reason: str) -> None:
        if self._reason is None:
            self._reason = reason
            self._scope.cancel()
            self._on_end(reason)

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = error.__cause__ if isinstance(error, ConnectionClosedError) else error
        if isinstance(cause, httpx2.ConnectError):
            # The whole address may hold a key, so only the host is shown.
            host = cause.request.url.netloc.decode()
            return f"Cannot reach {host} ({cause}). Is it running, and the address right?"
        if isinstance(error, ConnectionClosedError):
            return self._stopped()
        if self._refusal is not None:
            status = self._refusal.status_code
            advice = {401: "headers", 403: "headers", 404: "url", 405: "url"}.get(status)
            text = f"It answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
            return f'{text}. Check its "{advice}".' if advice else f"{text}."
        if isinstance(error, PlainError):
            return str(error)
        text = " ".join(str(error).split())[:MAX_QUOTE_CHARACTERS] or type(error).__name__
        return f"{text.removesuffix('.')}."

    def _stopped(self) -> str:
        if isinstance(self._entry, HttpServerEntry):
            return "The connection broke off."
        return f"It stopped.{self._see_log()}"

    def _see_log(self) -> str:
        if isinstance(self._entry, HttpServerEntry):
            return ""
        junk = " What it printed is not MCP." if 0 < self._junk_lines <= MAX_JUNK_LINES else ""
        return f"{junk} See {self._log.name}."


def _is_callable(tool: types.Tool) -> bool:
    """Return False for a tool that must run as a task, as the server refuses a plain call."""
    return not (tool.execution and tool.execution.task_support == "required")
