"""Without a token, the chats are for the account that started the server, and for root.

Any account can connect to loopback, so the system is asked who owns the connection's other end.
"""

import asyncio
import os
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import ip_address

import psutil
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from splitsecond.web.access.sign_in import is_open_to_all
from splitsecond.web.api.errors import refusal
from splitsecond.web.server import PEER

SocketAddress = tuple[str, int]

_SALT = "splitsecond.cache_salt"
_OWNER_ONLY = (
    "This server shows its chats only to the account that started it. "
    "To use it from another account, or through a proxy that has its own, start it with --token."
)

# These are from sock_diag(7). A request names one TCP socket by its two addresses.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_STATES = 2**32 - 1
_ANY_COOKIE = 2**64 - 1
_REQUEST = struct.Struct("=IHH8x BB2xI 4s16s16s4xQ")
_RESPONSE = struct.Struct("=4xH10x 4x4s44x 12xII")


class AccountGuard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        app = self._app
        if not is_open_to_all(path):
            account = await _account_of(scope[PEER], scope["server"])
            if account not in (0, os.geteuid()):
                scope[_SALT] = f"account {account}"
                if not _is_open_to_machine(path):
                    app = refusal(path, _OWNER_ONLY)
        await app(scope, receive, send)


def cache_salt_of(connection: HTTPConnection) -> str:
    """Return the account's salt. Without it, cached-token counts would reveal others' prompts."""
    return str(connection.scope.get(_SALT, ""))


def _is_open_to_machine(path: str) -> bool:
    """Return whether any account may use a path. /models is closed: it sets the owner's model."""
    others = ("/apply-template", "/tokenize", "/detokenize", "/metrics")
    return path.startswith("/v1/") or path in others


async def _account_of(peer: SocketAddress | None, server: SocketAddress) -> int | None:
    if peer is None:  # The client has already hung up.
        return None
    if sys.platform == "linux":
        return _owner_on_linux(peer, server)
    is_own = await asyncio.to_thread(_belongs_to_own_process, peer, server)
    return os.geteuid() if is_own else None


def _owner_on_linux(peer: SocketAddress, server: SocketAddress) -> int | None:
    """Ask netlink. Unlike reading /proc/net/tcp, that takes microseconds and skips no socket."""
    source, destination = ip_address(peer[0]), ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    ports = struct.pack("!HH", peer[1], server[1])
    request = _REQUEST.pack(
        *(_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST),
        *(family, socket.IPPROTO_TCP, _ALL_STATES),
        *(ports, source.packed, destination.packed, _ANY_COOKIE),
    )
    with (
        suppress(OSError, struct.error),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel,
    ):
        kernel.send(request)
        kind, found_ports, owner, inode = _RESPONSE.unpack_from(kernel.recv(4096))
        # A socket that has been closed has no inode, and is reported as root's.
        if kind == _SOCK_DIAG_BY_FAMILY and found_ports == ports and inode:
            return int(owner)
    return None


def _belongs_to_own_process(peer: SocketAddress, server: SocketAddress) -> bool:
    """Look for the socket in this account's processes, which other systems let it list."""
    account = psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            connections = process.net_connections("tcp") if process.username() == account else []
            if any((one.laddr, one.raddr) == (peer, server) for one in connections):
                return True
    return False
