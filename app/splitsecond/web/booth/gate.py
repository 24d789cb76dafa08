"""Visitors get the booth's own routes. Every other address, known or not, is the operator's."""

from starlette.applications import Starlette
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from splitsecond.web.access.sign_in import TokenGuard, is_open_to_all
from splitsecond.web.api.errors import forbidden

_CLOSED = "This is closed to visitors. The operator can open it by starting the booth with --token."


class BoothGate:
    def __init__(self, visitors: Starlette, operators: ASGIApp, guard: TokenGuard | None) -> None:
        self._visitors = visitors
        self._operators = operators
        self._guard = guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app_for(scope)(scope, receive, send)

    def _app_for(self, scope: Scope) -> ASGIApp:
        path = scope["path"]
        is_in_both = path == "/" or path.startswith("/replies/")
        if is_open_to_all(path):
            return self._operators
        if is_in_both and self._guard and self._guard.admits(scope):
            return self._guard
        if any(route.matches(scope)[0] == Match.FULL for route in self._visitors.routes):
            return self._visitors
        return self._guard or forbidden(path, _CLOSED)
