"""An engine that emits tokens at an exact rate and costs nothing.

A message names its reply: "code 10000 1000" is 10,000 tokens of code at 1,000 a second.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from harness import texts
from harness.fakes.engine import FakeEngine
from splitsecond.protocol.engine import EventStream
from splitsecond.protocol.events import Emission, EngineEvent, Finished, Started
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Ready

MODEL = ModelInfo("Scripted", "Q8_0", "none", "CPU", 1, False, 1_000_000)


class PacedEngine(FakeEngine):
    status = Ready(MODEL)

    def __init__(self) -> None:
        self._wanted: set[str] = set()

    def submit(self, request: Request) -> EventStream:
        self._wanted.add(request.id)
        return EventStream(self._events(request), partial(self.cancel, request.id))

    async def _events(self, request: Request) -> AsyncIterator[EngineEvent]:
        """Stamp each token when it is due, as a worker does, however late it is read."""
        kind, count, rate = request.messages[-1].content.split()
        tokens = texts.tokens(kind, int(count))
        start_ns = system_clock()
        yield Started(start_ns, 1, 0, MODEL, request.options)
        for number, token in enumerate(tokens):
            due_ns = start_ns + number * 10**9 // int(rate)
            early_ns = due_ns - system_clock()
            if early_ns > 0:
                await asyncio.sleep(early_ns / 1e9)
            if request.id not in self._wanted:
                yield Finished(system_clock(), "cancelled")
                return
            yield Emission(due_ns, token, 1)
        self._wanted.discard(request.id)
        yield Finished(system_clock(), "stop")

    def cancel(self, request_id: str) -> None:
        self._wanted.discard(request_id)
