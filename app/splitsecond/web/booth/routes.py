"""All that a booth's visitors can reach."""

from dataclasses import dataclass
from functools import lru_cache

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Match, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from splitsecond.booth.booth import Booth, Device
from splitsecond.booth.demo import DemoFrame
from splitsecond.exports.trace import trace_of
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.settings import ServerSettings
from splitsecond.web.access.sign_in import TokenGuard, is_open_to_all
from splitsecond.web.api.errors import forbidden
from splitsecond.web.booth.phones import phone_address
from splitsecond.web.booth.socket import COOKIE, MAX_WAIT_S, Frames, VisitorSocket
from splitsecond.web.booth.views import BoothView, StageView, VisitorView
from splitsecond.web.http import JSONResponse
from splitsecond.web.services import Services
from splitsecond.web.sockets import ignore_messages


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
        """Blank: only the socket carries a visitor's words."""
        return self._page("booth/page", VisitorView(self.services, self.booth, None))

    async def socket(self, websocket: WebSocket) -> None:
        await VisitorSocket(websocket, self.booth, self.services).serve(_device_of(websocket))

    async def pulse(self, request: Request) -> Response:
        heard_ns = self.booth.stand_heard_ns
        silent_s = None if heard_ns is None else (self.services.clock() - heard_ns) / NS_PER_S
        return JSONResponse({"stand_silent_s": silent_s})

    async def stage(self, request: Request) -> Response:
        return self._page("booth/stage", self._stage_view(request))

    async def stage_socket(self, websocket: WebSocket) -> None:
        await websocket.accept()
        frames = Frames(websocket, self._stage_view(websocket), self.booth, self.services)
        await frames.send_beside(ignore_messages(websocket))

    async def trace(self, request: Request) -> Response:
        visit = self.booth.find(request.cookies.get(COOKIE))
        for turn in visit.demo_runner.turns if visit else ():
            if turn.id == request.path_params["id"]:
                return JSONResponse(trace_of(turn, "same" if turn.parent else "none"))
        raise HTTPException(403, "A trace is open only to its own visitor, during the visit.")

    def _page(self, template: str, view: BoothView) -> Response:
        config, parts = self.booth.config, view.parts(DemoFrame())
        render = self.services.templates.render
        return HTMLResponse(render(template, config=config, parts=parts, scheme=config.scheme))

    def _stage_view(self, connection: HTTPConnection) -> StageView:
        port, clock = connection.scope["server"][1], self.services.clock

        @lru_cache(1)
        def address_in(_period: int) -> str | None:
            return self.booth.config.phone_address or phone_address(self.settings.host, port)

        period_ns = MAX_WAIT_S * NS_PER_S
        return StageView(self.services, self.booth, lambda: address_in(clock() // period_ns))


def _device_of(connection: HTTPConnection) -> Device:
    address, reached_at = connection.scope["client"][0], connection.scope["server"][0]
    return Device(address, is_stand=address == reached_at)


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
