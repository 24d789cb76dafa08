"""A visitor's socket. It closes with the visit, and its next handshake brings a new secret."""

from starlette.websockets import WebSocket

from splitsecond.booth.booth import BlockedError, Booth
from splitsecond.booth.visit import Device, Visit
from splitsecond.errors import PlainError
from splitsecond.web.booth import actions
from splitsecond.web.booth.frames import Frames
from splitsecond.web.booth.views import VisitorView
from splitsecond.web.services import Services
from splitsecond.web.sockets import action_of, fields_of, messages_of, reject_socket, send_frame

COOKIE = "splitsecond_visit"


class VisitorSocket:
    def __init__(self, websocket: WebSocket, booth: Booth, services: Services) -> None:
        self._websocket = websocket
        self._booth = booth
        self._services = services

    async def serve(self, device: Device) -> None:
        websocket, booth = self._websocket, self._booth
        try:
            visit = booth.enter(websocket.cookies.get(COOKIE), device)
        except PlainError as error:
            return await reject_socket(websocket, str(error))
        try:
            cookie = f"{COOKIE}={visit.secret}; Path=/; HttpOnly; SameSite=Strict"
            await websocket.accept(headers=[(b"set-cookie", cookie.encode())])
            view = VisitorView(self._services, booth, visit)
            frames = Frames(websocket, view, booth, self._services)
            return await frames.send_beside(self._receive(visit), until=lambda: visit.is_over)
        finally:
            booth.leave(visit)

    async def _receive(self, visit: Visit) -> None:
        async for data in messages_of(self._websocket):
            received_ns = self._services.clock()
            if visit.is_over:
                continue
            try:
                await self._act(visit, action_of(fields_of(data), actions.ACTIONS), received_ns)
            except PlainError as error:
                is_blocked = isinstance(error, BlockedError)
                await send_frame(self._websocket, refused=str(error), is_blocked=is_blocked)

    async def _act(self, visit: Visit, action: actions.BoothAction, received_ns: int) -> None:
        booth = self._booth
        if visit.device.is_stand:
            booth.stand_heard_ns = received_ns
        if action.action != "beat":
            booth.touch(visit)
        match action:
            case actions.AskAction():
                booth.ask(visit, action.message, received_ns)
                await send_frame(self._websocket, accepted=True)
            case actions.Demonstrate():
                booth.demonstrate(visit, action.name, received_ns)
            case actions.Signal("stop"):
                visit.demo_runner.stop()
            case actions.Signal("start_over"):
                booth.end(visit)
