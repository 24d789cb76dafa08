"""The routes that a booth's visitors can reach, and the gate that closes every other path."""

from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Match, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from splitsecond.booth.booth import Booth
from splitsecond.booth.demo import DemoFrame
from splitsecond.exports.trace import trace_of
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.settings import ServerSettings
from splitsecond.web.access.sign_in import TokenGuard, is_open_to_all
from splitsecond.web.api.errors import refusal
from splitsecond.web.booth.socket import COOKIE, FrameSender, serve_visitor
from splitsecond.web.booth.views import BoothView, StageView, VisitorView, proxied_address
from splitsecond.web.http import JSONResponse
from splitsecond.web.prefix import cookie_name
from splitsecond.web.services import Services
from splitsecond.web.sockets import ignore_messages

_CLOSED = "This is closed to visitors. The operator can open it by starting the booth with --token."


@dataclass(frozen=True)
class BoothRoutes:
    services: Services
    booth: Booth
    settings: ServerSettings

    def table(self) -> list[BaseRoute]:
        return [
            Route("/", self.page),
            Route("/booth", self.page),
            WebSocketRoute("/booth/socket", self.socket),
            Route("/booth/pulse", self.pulse),
            Route("/stage", self.stage),
            WebSocketRoute("/stage/socket", self.stage_socket),
            Route("/replies/{id:id}.json", self.trace),
        ]

    async def page(self, request: Request) -> Response:
        """Serve the page with no demo on it, since only the socket carries a visitor's words."""
        return self._page("booth/page", VisitorView(self.services, self.booth, None))

    async def socket(self, websocket: WebSocket) -> None:
        await serve_visitor(websocket, self.booth, self.services)

    async def pulse(self, request: Request) -> Response:
        seen_ns = self.booth.stand_seen_ns
        silent_s = None if seen_ns is None else (self.services.clock() - seen_ns) / NS_PER_S
        return JSONResponse({"stand_silent_s": silent_s})

    async def stage(self, request: Request) -> Response:
        return self._page("booth/stage", self._stage_view(request))

    async def stage_socket(self, websocket: WebSocket) -> None:
        await websocket.accept()
        await FrameSender(websocket, self._stage_view(websocket)).run(ignore_messages(websocket))

    async def trace(self, request: Request) -> Response:
        visit = self.booth.find(request.cookies.get(cookie_name(COOKIE)))
        for turn in visit.runner.turns if visit else ():
            if turn.id == request.path_params["id"]:
                return JSONResponse(trace_of(turn, "same" if turn.parent else "none"))
        raise HTTPException(403, "A trace is open only to its own visitor, during the visit.")

    def _page(self, template: str, view: BoothView) -> Response:
        config = self.booth.config
        values = {"config": config, "parts": view.parts(DemoFrame()), "scheme": config.scheme}
        return HTMLResponse(self.services.templates.render(template, **values))

    def _stage_view(self, connection: HTTPConnection) -> StageView:
        port = connection.scope["server"][1]
        chosen = self.booth.config.phone_address or proxied_address(connection)
        return StageView(self.services, self.booth, self.settings.host, port, chosen)


@dataclass(frozen=True)
class BoothGate:
    """A router that gives every path but the booth's own, known or not, to the operator's app."""

    visitor_app: Starlette
    operator_app: ASGIApp
    guard: TokenGuard | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app_for(scope)(scope, receive, send)

    def _app_for(self, scope: Scope) -> ASGIApp:
        path = scope["path"]
        is_in_both_apps = path == "/" or path.startswith("/replies/")
        if is_open_to_all(path):
            return self.operator_app
        if is_in_both_apps and self.guard and self.guard.admits(scope):
            return self.guard
        if any(route.matches(scope)[0] == Match.FULL for route in self.visitor_app.routes):
            return self.visitor_app
        return self.guard or refusal(path, _CLOSED)
