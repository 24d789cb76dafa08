"""A replay's WebSocket: the page winds its clock, and gets frames as that clock runs."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter
from starlette.websockets import WebSocket

from splitsecond.changes import is_set_within
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_MS, NS_PER_S, Clock
from splitsecond.web.chat.conversation_view import FRAME_NS
from splitsecond.web.replay.query import Instant, in_ns
from splitsecond.web.replay.views import ReplayView
from splitsecond.web.sockets import action_of, fields_of, messages_of, run_until_closed, send_frame
from splitsecond.web.templating import Drawn


@dataclass(frozen=True)
class Wind:
    action: Literal["wind"]
    speed: Annotated[float, Field(ge=0, le=100)]  # 0 is a pause
    at_ms: Instant | None = None  # by default, where it is


_ACTIONS: TypeAdapter[Wind] = TypeAdapter(Annotated[Wind, Field(discriminator="action")])


class ReplaySocket:
    def __init__(
        self, websocket: WebSocket, view: ReplayView, length_ns: int, clock: Clock
    ) -> None:
        self._websocket = websocket
        self._view = view
        self._length_ns = length_ns
        self._clock = clock
        self._wound = asyncio.Event()
        self._from_ns = self._since_ns = self._windings = 0
        self._speed = 0.0

    async def serve(self) -> None:
        await self._websocket.accept()
        await run_until_closed(self._receive(), self._send_frames())

    @property
    def _at_ns(self) -> int:
        played_ns = round((self._clock() - self._since_ns) * self._speed)
        return min(self._from_ns + played_ns, self._length_ns)

    async def _receive(self) -> None:
        async for data in messages_of(self._websocket):
            try:
                wind = action_of(fields_of(data), _ACTIONS)
            except PlainError as error:
                await send_frame(self._websocket, refused=str(error))
                continue
            self._from_ns = self._at_ns if wind.at_ms is None else in_ns(wind.at_ms)
            self._since_ns, self._speed = self._clock(), wind.speed
            self._windings += 1
            self._wound.set()

    async def _send_frames(self) -> None:
        """Wherever it comes to rest, it is drawn afresh, exactly as the frozen page would be."""
        await self._wound.wait()
        while True:
            at_ns = self._at_ns
            has_ended = at_ns == self._length_ns
            is_afresh = self._wound.is_set() or has_ended
            self._wound.clear()
            is_playing = bool(self._speed) and not has_ended
            view = self._view
            await send_frame(
                self._websocket,
                content=Drawn().swaps_to(view.parts(at_ns)) if is_afresh else view.advance(at_ns),
                at_ms=at_ns / NS_PER_MS,
                is_playing=is_playing,
                windings=self._windings,  # so that the page can tell a frame that it has overtaken
            )
            await is_set_within(self._wound, FRAME_NS / NS_PER_S if is_playing else None)
