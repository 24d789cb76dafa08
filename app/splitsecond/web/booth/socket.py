"""The booth's sockets. Every screen is sent frames, and a visitor's screen also sends actions."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter
from starlette.websockets import WebSocket

from splitsecond.booth.booth import BlockedError, Booth, Device, Visit
from splitsecond.booth.demo import DemoFrame
from splitsecond.booth.demo_runner import DemoName
from splitsecond.changes import is_set_within
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_S, Clock
from splitsecond.web import sockets
from splitsecond.web.booth.views import POLL_S, BoothView, VisitorView
from splitsecond.web.chat.conversation_view import CLOCK_TICK_NS, FRAME_NS
from splitsecond.web.prefix import cookie_name, cookie_path
from splitsecond.web.services import Services
from splitsecond.web.templating import SentParts

COOKIE = "splitsecond_visit"
RECONNECT = 4000  # This close code makes a page open a new socket at once.
RACE_FRAME_NS = NS_PER_S // 20


@dataclass(frozen=True)
class AskAction:
    action: Literal["send"]
    message: str


@dataclass(frozen=True)
class DemoAction:
    action: Literal["demonstrate"]
    name: DemoName


@dataclass(frozen=True)
class Signal:
    """A `beat` says that the page is alive, and a `touch` says that someone is there."""

    action: Literal["beat", "touch", "stop", "start_over"]


BoothAction = Annotated[AskAction | DemoAction | Signal, Field(discriminator="action")]
ACTIONS: TypeAdapter[BoothAction] = TypeAdapter(BoothAction)


@dataclass
class FrameSender:
    websocket: WebSocket
    view: BoothView
    _sent: SentParts = field(default_factory=SentParts)
    _drawn_state: object = None

    async def run(
        self, receiving: Coroutine[None, None, None], until: Callable[[], bool] = lambda: False
    ) -> None:
        """Keep the screen up to date, and run `receiving` alongside, until the socket closes."""
        self.view.booth.screens += 1
        try:
            await sockets.run_until_closed(receiving, self._send(until), self._follow_status())
        finally:
            self.view.booth.screens -= 1

    async def _follow_status(self) -> None:
        async for _ in self.view.services.engine.statuses():
            self.view.booth.changes.announce()

    async def _send(self, until: Callable[[], bool]) -> None:
        with self.view.booth.changes.watch() as changed:
            while not until():
                changed.clear()
                wait_s = await self._send_changes()
                await is_set_within(changed, wait_s)
        await self._send_changes()
        await self.websocket.close(RECONNECT)

    async def _send_changes(self) -> float:
        """Send what has changed, and return the seconds until the screen is next due a frame."""
        services = self.view.services
        demo = self.view.demo
        now_ns = services.clock()
        tick_ns = None
        if demo and demo.is_animating(now_ns):
            tick_ns = CLOCK_TICK_NS if demo.ends_ns is None else RACE_FRAME_NS
        tick = tick_ns and now_ns // tick_ns
        progress = demo and (demo.ends_ns, [(t.id, len(t.timeline.events)) for t in demo.turns])
        # Any change at the booth wakes every screen, so a screen draws only if its state changed.
        state = (progress, tick, services.engine.status, self.view.state)
        if state != self._drawn_state:
            self._drawn_state = state
            parts = self.view.parts(demo.frame(now_ns) if demo else DemoFrame())
            await sockets.send_frame(self.websocket, content=self._sent.swaps_to(parts))
            await asyncio.sleep(FRAME_NS / NS_PER_S)
        return (tick_ns - services.clock() % tick_ns) / NS_PER_S if tick_ns else POLL_S


async def serve_visitor(websocket: WebSocket, booth: Booth, services: Services) -> None:
    """Serve a visitor until the visit ends. The page's next handshake then sets a new secret."""
    address = websocket.scope["client"][0]
    device = Device(address, is_stand=address == websocket.scope["server"][0])
    try:
        visit = booth.enter(websocket.cookies.get(cookie_name(COOKIE)), device)
    except PlainError as error:
        await sockets.reject_socket(websocket, str(error))
        return
    try:
        attributes = f"Path={cookie_path()}; HttpOnly; SameSite=Strict"
        cookie = f"{cookie_name(COOKIE)}={visit.secret}; {attributes}"
        await websocket.accept(headers=[(b"set-cookie", cookie.encode())])
        sender = FrameSender(websocket, VisitorView(services, booth, visit))
        await sender.run(_receive(websocket, booth, visit, services.clock), lambda: visit.is_over)
    finally:
        booth.leave(visit)


async def _receive(websocket: WebSocket, booth: Booth, visit: Visit, clock: Clock) -> None:
    async for data in sockets.messages_of(websocket):
        received_ns = clock()
        if visit.is_over:
            continue
        try:
            action = sockets.action_of(sockets.fields_of(data), ACTIONS)
            _act(booth, visit, action, received_ns)
            if isinstance(action, AskAction):
                await sockets.send_frame(websocket, accepted=True)
        except PlainError as error:
            is_blocked = isinstance(error, BlockedError)
            await sockets.send_frame(websocket, refused=str(error), is_blocked=is_blocked)


def _act(booth: Booth, visit: Visit, action: BoothAction, received_ns: int) -> None:
    if visit.device.is_stand:
        booth.stand_seen_ns = received_ns
    if action.action != "beat":
        booth.touch(visit)
    match action:
        case AskAction():
            booth.ask(visit, action.message, received_ns)
        case DemoAction():
            booth.demonstrate(visit, action.name, received_ns)
        case Signal("stop"):
            visit.runner.stop()
        case Signal("start_over"):
            booth.end(visit)
