"""The listening socket, and the uvicorn server that runs on it."""

import asyncio
import errno
import ipaddress
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from splitsecond.errors import PlainError
from splitsecond.settings import ServerSettings
from splitsecond.web.sockets import MAX_SOCKETS

PEER = "splitsecond.peer"  # This scope key holds the client's address, whatever its headers say.
MAX_FRAME_BYTES = 16 * 2**20
LAST_FRAMES_S = 0.05
LAST_REQUESTS_S = 1  # With the worker's time to offload its chats, a shutdown takes under 5 s.
UNREAD_TIMEOUT_S = 60
OPEN_FILES = 4 * MAX_SOCKETS

ShutdownHook = Callable[[], Awaitable[object]]


def listen(settings: ServerSettings, *, is_booth: bool = False) -> socket.socket:
    """Open the socket. Beyond loopback it needs a token, or a booth, which closes all else."""
    host, port = settings.host, settings.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
    except (OSError, UnicodeError) as error:
        raise PlainError(f"--host {host} is not an address or a name of this machine.") from error
    if not (settings.token or is_booth or ipaddress.ip_address(address[0]).is_loopback):
        raise PlainError(
            f"--host {host} lets other machines connect, so it needs a token.\n"
            "Give --token, or set SPLITSECOND_TOKEN."
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PlainError(f"Port {port} is in use. Choose another with --port.") from error
        reason = os.strerror(error.errno or 0)
        raise PlainError(f"Cannot listen on {host}, port {port}: {reason}.") from error
    # Accepted sockets inherit this. asyncio sets it only on listeners that it made itself, and
    # without it a small frame can wait 40 ms for the previous one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # A client that has stopped reading must not be awaited for ever.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * UNREAD_TIMEOUT_S)
    allow_many_sockets()
    return listener


def allow_many_sockets() -> None:
    """Raise the limit on open files, which starts at 1,024 on Linux and at 256 on macOS."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:  # A limit of -1 means none.
            wanted = OPEN_FILES if hard < 0 else min(OPEN_FILES, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


class Server(uvicorn.Server):
    """A uvicorn server that runs `before_closing` at shutdown, while its sockets are still open."""

    def __init__(
        self, config: uvicorn.Config, listener: socket.socket, before_closing: ShutdownHook
    ) -> None:
        super().__init__(config)
        self._listener = listener
        self._before_closing = before_closing

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        await super().serve([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._before_closing()
        await asyncio.sleep(LAST_FRAMES_S)
        logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
        await super().shutdown(sockets)


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """Filter out the requests that uvicorn cancels at shutdown, which it logs as crashes."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


def create_server(app: ASGIApp, listener: socket.socket, before_closing: ShutdownHook) -> Server:
    async def record_peer(scope: Scope, receive: Receive, send: Send) -> None:
        scope[PEER] = scope["client"]
        await behind_proxy(scope, receive, send)

    config = uvicorn.Config(
        record_peer,
        proxy_headers=False,  # They replace the client's address, which must be recorded first.
        ws="websockets-sansio",
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,  # Frames are small, and the model needs the CPU time.
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=LAST_REQUESTS_S,
    )
    behind_proxy: ASGIApp = ProxyHeadersMiddleware(app, config.forwarded_allow_ips)  # type: ignore[arg-type,assignment]
    return Server(config, listener, before_closing)
