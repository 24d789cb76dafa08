"""The stream of one request's events, which `Engine.submit` returns."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Self

from splitsecond.protocol.events import EngineEvent, Finished


class EventStream:
    """A request's events, in order. The request runs whether or not they are read.

    `on_abandon` is called once if the stream is closed or dropped before its end, or if a read
    is cancelled. An async generator cannot do that alone, because its `finally` never runs
    unless it has been started.
    """

    def __init__(self, events: AsyncIterator[EngineEvent], on_abandon: Callable[[], None]) -> None:
        self._events = events
        self._on_abandon = on_abandon
        self._is_open = True
        self._loop = asyncio.get_running_loop()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> EngineEvent:
        try:
            return await anext(self._events)
        except StopAsyncIteration:
            self._is_open = False
            raise
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._on_abandon()

    def __del__(self) -> None:
        # The garbage collector may run on any thread, and in the middle of any code.
        if self._is_open and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._on_abandon)


async def until_finished(queue: asyncio.Queue[EngineEvent]) -> AsyncIterator[EngineEvent]:
    while True:
        event = await queue.get()
        yield event
        if isinstance(event, Finished):
            return
