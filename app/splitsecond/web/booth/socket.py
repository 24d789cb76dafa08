"""A visitor's socket. It closes with the visit, and its next handshake brings a new secret."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter
from starlette.websockets import WebSocket

from splitsecond.booth.booth import BlockedError, Booth, Device, Visit
from splitsecond.booth.demo import Demo, DemoFrame
from splitsecond.booth.demo_prompts import Demonstration
from splitsecond.changes import is_set_within
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.web.booth.views import BoothView, VisitorView
from splitsecond.web.chat.conversation_view import CLOCK_TICK_NS, FRAME_NS
from splitsecond.web.services import Services
from splitsecond.web.sockets import (
    action_of,
    fields_of,
    messages_of,
    reject_socket,
    run_until_closed,
    send_frame,
)
from splitsecond.web.templating import SentParts

COME_BACK = 4000  # the close code that has a page open a new socket at once
RACE_FRAME_NS = NS_PER_S // 20
MAX_WAIT_S = 5  # the day and the network change unannounced


class Frames:
    def __init__(
        self, websocket: WebSocket, view: BoothView, booth: Booth, services: Services
    ) -> None:
        self._websocket = websocket
        self._view = view
        self._booth = booth
        self._services = services
        self._drawn = SentParts()
        self._drawn_for: object = None

    async def send_beside(
        self, receiving: Coroutine[None, None, None], until: Callable[[], bool] = lambda: False
    ) -> None:
        self._booth.screens += 1
        try:
            await run_until_closed(receiving, self._send(until), self._follow_status())
        finally:
            self._booth.screens -= 1

    async def _follow_status(self) -> None:
        async for _ in self._services.engine.statuses():
            self._booth.changes.announce()

    async def _send(self, until: Callable[[], bool]) -> None:
        with self._booth.changes.watch() as changed:
            while not until():
                changed.clear()
                wait_s = await self._send_news()
                await is_set_within(changed, wait_s)
        await self._send_news()
        await self._websocket.close(COME_BACK)

    async def _send_news(self) -> float:
        """Any change at the booth wakes every screen, so each draws only for news of its own.

        Gives how long nothing will change unannounced.
        """
        view, now_ns = self._view, self._services.clock()
        show = view.show
        tick_ns = _tick_ns(show, now_ns)
        time = tick_ns and now_ns // tick_ns
        news = (_progress(show), time, self._services.engine.status, view.surroundings)
        if news != self._drawn_for:
            self._drawn_for, parts = news, view.parts(show.scene(now_ns) if show else DemoFrame())
            await send_frame(self._websocket, content=self._drawn.swaps_to(parts))
            await asyncio.sleep(FRAME_NS / NS_PER_S)
        if not tick_ns:
            return MAX_WAIT_S
        return (tick_ns - self._services.clock() % tick_ns) / NS_PER_S


def _tick_ns(show: Demo | None, now_ns: int) -> int | None:
    if not show or not show.is_moving(now_ns):
        return None
    return CLOCK_TICK_NS if show.ends_ns is None else RACE_FRAME_NS


def _progress(show: Demo | None) -> object:
    return show and (show.ends_ns, [(turn.id, len(turn.timeline.events)) for turn in show.turns])


@dataclass(frozen=True)
class AskAction:
    action: Literal["send"]
    message: str


@dataclass(frozen=True)
class Demonstrate:
    action: Literal["demonstrate"]
    name: Demonstration


@dataclass(frozen=True)
class Signal:
    """A `beat` says that the page is alive, and a `touch` that someone is there."""

    action: Literal["beat", "touch", "stop", "start_over"]


BoothAction = AskAction | Demonstrate | Signal

ACTIONS: TypeAdapter[BoothAction] = TypeAdapter(
    Annotated[BoothAction, Field(discriminator="action")]
)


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
                await self._act(visit, action_of(fields_of(data), ACTIONS), received_ns)
            except PlainError as error:
                is_blocked = isinstance(error, BlockedError)
                await send_frame(self._websocket, refused=str(error), is_blocked=is_blocked)

    async def _act(self, visit: Visit, action: BoothAction, received_ns: int) -> None:
        booth = self._booth
        if visit.device.is_stand:
            booth.stand_heard_ns = received_ns
        if action.action != "beat":
            booth.touch(visit)
        match action:
            case AskAction():
                booth.ask(visit, action.message, received_ns)
                await send_frame(self._websocket, accepted=True)
            case Demonstrate():
                booth.demonstrate(visit, action.name, received_ns)
            case Signal("stop"):
                visit.demo_runner.stop()
            case Signal("start_over"):
                booth.end(visit)
