"""Keeping one of a booth's screens up to date."""

import asyncio
from collections.abc import Callable, Coroutine

from starlette.websockets import WebSocket

from splitsecond.booth.booth import Booth
from splitsecond.booth.demo import Demo, DemoFrame
from splitsecond.changes import is_set_within
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.web.booth.views import BoothView
from splitsecond.web.chat.conversation_view import CLOCK_TICK_NS, FRAME_NS
from splitsecond.web.services import Services
from splitsecond.web.sockets import run_until_closed, send_frame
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
