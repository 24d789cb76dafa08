"""Without a token, the chats are for the account that started the server, and for root.

Any account can connect to loopback, so the system is asked who owns the connection's other end.
"""

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from splitsecond.system.accounts import account_of, own_accounts
from splitsecond.web.accept_loop import Peer
from splitsecond.web.access.sign_in import is_open_to_all
from splitsecond.web.api.errors import refusal
from splitsecond.web.api.paths import is_inference
from splitsecond.web.server import PEER

_SALT = "splitsecond.cache_salt"
_OWNER_ONLY = (
    "This server shows its chats only to the account that started it. "
    "To use it from another account, or through a proxy that has its own, start it with --token."
)


class AccountGuard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        app = self._app
        if not is_open_to_all(path):
            peer: Peer = scope["state"][PEER]
            if peer.account is None:
                peer.account = await account_of(peer.address, scope["server"])
            if peer.account not in own_accounts():
                scope[_SALT] = f"account {peer.account}"
                if not (is_inference(path) or path == "/metrics"):
                    app = refusal(path, _OWNER_ONLY)
        await app(scope, receive, send)


def cache_salt_of(connection: HTTPConnection) -> str:
    """Return the account's salt. Without it, cached-token counts would reveal others' prompts."""
    return str(connection.scope.get(_SALT, ""))


def is_other_account(connection: HTTPConnection) -> bool:
    return _SALT in connection.scope
