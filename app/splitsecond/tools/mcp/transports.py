"""The SDK's streams to a program or an address."""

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
from splitsecond.tools.mcp.entries import HttpServerEntry, StdioServerEntry

Streams = tuple[Any, Any]  # to read and to write; the SDK keeps their types private
OnResponse = Callable[[httpx2.Response], Awaitable[None]]

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The SDK gives a server its own process group, and ends it when we leave in good order. This
# watcher in that group covers `kill -9`, and what a server that has ended left running.
_TETHER = """
(while kill -0 $PPID && kill -0 $$; do command -p sleep 1; done; kill -s KILL -- -$$) \
    </dev/null >/dev/null 2>&1 &
exec "$@"
"""


def to_program(program: StdioServerEntry, log: TextIO) -> Transport:
    if not program.cwd.is_dir():
        raise PlainError(f"There is no folder {program.cwd} to run it in.")
    command = program.cwd / program.command if os.sep in program.command else program.command
    if not (found := shutil.which(command, path=program.env.get("PATH"))):
        advice = 'Put its arguments in "args".' if " " in program.command else "Give its full path."
        raise PlainError(f'There is no program "{program.command}" to run. {advice}')
    args = ["-c", _TETHER, "sh", str(found), *program.args]
    return stdio_client(
        StdioServerParameters(command="/bin/sh", args=args, env=program.env, cwd=program.cwd), log
    )


def to_address(address: HttpServerEntry, on_response: OnResponse) -> Transport:
    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=address.headers,
            timeout=None,  # the session has its own limits, and notices may be hours apart
            event_hooks={"response": [on_response]},
            # A proxy's loopback is another machine's.
            trust_env=httpx2.URL(address.url).host not in _LOOPBACK,
        )

    @asynccontextmanager
    async def streamable() -> AsyncIterator[Streams]:
        async with (
            client() as http,
            # Kept open, it tells the request that failed why.
            streamable_http_client(
                address.url, http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    return sse_client(address.url, httpx_client_factory=client) if address.is_sse else streamable()
