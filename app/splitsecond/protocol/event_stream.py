"""The stream of one request's events, which `Engine.submit` returns."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Self

from splitsecond.protocol.events import EngineEvent, Finished


class EventStream:
    """A request's events, in order. The request runs whether or not they are read.

    Its reader must close it. That calls `on_abandon` once, unless a `Finished` has been read,
    because the request's id may then belong to a later round. A read that fails closes it too.
    """

    def __init__(self, events: AsyncIterator[EngineEvent], on_abandon: Callable[[], None]) -> None:
        self._events = events
        self._on_abandon = on_abandon
        self._is_open = True

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> EngineEvent:
        try:
            event = await anext(self._events)
        except BaseException:
            self.close()
            raise
        if isinstance(event, Finished):
            self._is_open = False
        return event

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._on_abandon()


async def until_finished(queue: asyncio.Queue[EngineEvent]) -> AsyncIterator[EngineEvent]:
    while True:
        event = await queue.get()
        yield event
        if isinstance(event, Finished):
            return
