"""A replay's WebSocket. The page sets the position and speed, and gets frames as it plays."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter
from starlette.websockets import WebSocket

from splitsecond.changes import is_set_within
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_MS, NS_PER_S, Clock
from splitsecond.web.chat.conversation_view import FRAME_NS
from splitsecond.web.replay.views import ReplayView
from splitsecond.web.sockets import action_of, fields_of, messages_of, run_until_closed, send_frame
from splitsecond.web.templating import SentParts

Instant = Annotated[float, Field(ge=0, le=1e13, allow_inf_nan=False)]  # The unit is milliseconds.


@dataclass(frozen=True)
class _Seek:
    action: Literal["wind"]
    speed: Annotated[float, Field(ge=0, le=100)]  # A speed of 0 pauses.
    at_ms: Instant | None = None  # None keeps the current position.


_ACTIONS: TypeAdapter[_Seek] = TypeAdapter(Annotated[_Seek, Field(discriminator="action")])


class ReplaySocket:
    def __init__(
        self, websocket: WebSocket, view: ReplayView, length_ns: int, clock: Clock
    ) -> None:
        self._websocket = websocket
        self._view = view
        self._length_ns = length_ns
        self._clock = clock
        self._seeked = asyncio.Event()
        self._from_ns = self._since_ns = self._seeks = 0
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
                seek = action_of(fields_of(data), _ACTIONS)
            except PlainError as error:
                await send_frame(self._websocket, refused=str(error))
                continue
            self._from_ns = self._at_ns if seek.at_ms is None else in_ns(seek.at_ms)
            self._since_ns = self._clock()
            self._speed = seek.speed
            self._seeks += 1
            self._seeked.set()

    async def _send_frames(self) -> None:
        """Send frames. After a seek and at the end, redraw it all to match the frozen page."""
        await self._seeked.wait()
        while True:
            at_ns = self._at_ns
            has_ended = at_ns == self._length_ns
            is_redraw = self._seeked.is_set() or has_ended
            self._seeked.clear()
            is_playing = bool(self._speed) and not has_ended
            view = self._view
            await send_frame(
                self._websocket,
                content=SentParts().swaps_to(view.parts(at_ns))
                if is_redraw
                else view.advance(at_ns),
                at_ms=at_ns / NS_PER_MS,
                is_playing=is_playing,
                windings=self._seeks,  # The page ignores a frame from before its latest seek.
            )
            await is_set_within(self._seeked, FRAME_NS / NS_PER_S if is_playing else None)


def in_ns(ms: float) -> int:
    return round(ms * NS_PER_MS)
