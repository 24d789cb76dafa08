"""The SDK's stdio and HTTP transports, set up for one entry of the config file."""

import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TextIO

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from splitsecond.errors import PlainError
from splitsecond.tools.mcp.config_file import HttpServerEntry, StdioServerEntry

Streams = tuple[Any, Any]  # The SDK keeps the types of its read and write streams private.
OnResponse = Callable[[httpx2.Response], Awaitable[None]]

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The SDK gives a server its own process group, and ends it when we leave in good order. This
# watcher in that group covers `kill -9`, and what a server that has ended left running.
_KILL_WITH_PARENT = """
(while kill -0 $PPID && kill -0 $$; do command -p sleep 1; done; kill -s KILL -- -$$) \
    </dev/null >/dev/null 2>&1 &
exec "$@"
"""


def stdio_transport(entry: StdioServerEntry, log: TextIO) -> Transport:
    if not entry.cwd.is_dir():
        raise PlainError(f"There is no folder {entry.cwd} to run it in.")
    command = entry.cwd / entry.command if os.sep in entry.command else entry.command
    if not (found := shutil.which(command, path=entry.env.get("PATH"))):
        advice = 'Put its arguments in "args".' if " " in entry.command else "Give its full path."
        raise PlainError(f'There is no program "{entry.command}" to run. {advice}')
    args = ["-c", _KILL_WITH_PARENT, "sh", str(found), *entry.args]
    return stdio_client(
        StdioServerParameters(command="/bin/sh", args=args, env=entry.env, cwd=entry.cwd), log
    )


def http_transport(entry: HttpServerEntry, on_response: OnResponse) -> Transport:
    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=entry.headers,
            timeout=None,  # The session has its own limits, and notifications may be hours apart.
            event_hooks={"response": [on_response]},
            # A proxy's loopback is another machine's.
            trust_env=httpx2.URL(entry.url).host not in _LOOPBACK,
        )

    @asynccontextmanager
    async def streamable() -> AsyncIterator[Streams]:
        async with (
            client() as http,
            # If the transport stays open, the failed request gets the real error.
            streamable_http_client(
                entry.url, http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    return sse_client(entry.url, httpx_client_factory=client) if entry.is_sse else streamable()
