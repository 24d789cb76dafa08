"""An engine that emits only the events that a test gives it."""

import asyncio
import dataclasses
import functools
import queue
from collections.abc import AsyncIterator
from dataclasses import dataclass

from harness.fakes.clock import MS, T0, ManualClock
from harness.fakes.engine import MODEL, FakeEngine
from splitsecond.changes import Changes
from splitsecond.protocol.cache import CacheUsage, TierUsage
from splitsecond.protocol.engine import EventStream, until_finished
from splitsecond.protocol.events import Emission, EngineEvent, Finish, Finished, Started
from splitsecond.protocol.request import Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Status
from splitsecond.protocol.tokens import Estimate, Passage

MB = 10**6


class ScriptedCache:
    def __init__(self, *, reads_ahead: bool = True) -> None:
        self.reads_ahead = reads_ahead
        self.read_ahead_requests: list[Request] = []
        self.dropped: list[str] = []
        self.held = CacheUsage(
            mode="on",
            resident_chats=2,
            resident_tokens=3000,
            resident_bytes=66 * MB,
            pool_tokens=8192,
            memory=TierUsage(3, 120 * MB, 512 * MB),
            disk=TierUsage(14, 700 * MB, 2048 * MB),
            parking_pays=True,
        )

    def read_ahead(self, request: Request) -> None:
        self.read_ahead_requests.append(request)

    def drop_read_ahead(self, conversation: str) -> None:
        self.dropped.append(conversation)

    async def usage(self) -> CacheUsage:
        return self.held

    async def clear(self) -> CacheUsage:
        held = self.held
        memory = TierUsage(0, 0, held.memory.budget_bytes)
        disk = held.disk and TierUsage(0, 0, held.disk.budget_bytes)
        self.held = CacheUsage(held.mode, 0, 0, 0, held.pool_tokens, memory, disk, True)
        return self.held


class ScriptedEngine(FakeEngine):
    def __init__(self, clock: ManualClock) -> None:
        self.arrivals: queue.Queue[Script] = queue.Queue()
        self.forgotten: list[str] = []
        self.counted: list[Request] = []
        self.cancelled: list[str] = []
        self.ended_reasoning: list[str] = []
        self._clock = clock
        self._events: dict[str, asyncio.Queue[EngineEvent]] = {}
        self._status_changes = Changes()

    def statuses(self) -> AsyncIterator[Status]:
        return self._status_changes.follow(lambda: self.status)

    def become(self, status: Status) -> None:
        self.status = status
        self._status_changes.announce()

    def submit(self, request: Request) -> EventStream:
        events = self._events[request.id] = asyncio.Queue[EngineEvent]()
        loop = asyncio.get_running_loop()
        self.arrivals.put(Script(request, events, loop, self._clock, self._clock()))
        cancel = functools.partial(self.cancel, request.id)
        return EventStream(self._read(request.id, events), cancel)

    async def _read(
        self, request_id: str, events: asyncio.Queue[EngineEvent]
    ) -> AsyncIterator[EngineEvent]:
        async for event in until_finished(events):
            if isinstance(event, Finished):
                del self._events[request_id]
            yield event

    def cancel(self, request_id: str, finish: Finish = "cancelled") -> None:
        if events := self._events.get(request_id):
            self.cancelled.append(request_id)
            events.put_nowait(Finished(self._clock(), finish))

    def end_reasoning(self, request_id: str) -> None:
        self.ended_reasoning.append(request_id)

    async def count_tokens(self, request: Request) -> int:
        """Count a token for each word of the messages."""
        self.counted.append(request)
        return sum(len(message.content.split()) for message in request.messages)

    async def estimate(self, passage: Passage) -> Estimate:
        """Count a token for each word, and 10 ms for each token."""
        tokens = len(passage.text.split())
        return Estimate(tokens, 10 * tokens)

    def forget(self, conversation: str) -> None:
        self.forgotten.append(conversation)

    def shut_down(self) -> None:
        for request_id in self._events:
            self.cancel(request_id, "interrupted")


@dataclass
class Script:
    """A submitted request, whose events the test supplies."""

    request: Request
    events: asyncio.Queue[EngineEvent]
    loop: asyncio.AbstractEventLoop
    clock: ManualClock
    t0_ns: int

    def play(self, *events: EngineEvent) -> None:
        """Deliver the events at once, timed from this request, and move the clock to the last."""
        timed = [dataclasses.replace(e, at_ns=e.at_ns - T0 + self.t0_ns) for e in events]

        def deliver() -> None:
            self.clock.ns = max(self.clock.ns, timed[-1].at_ns)
            for event in timed:
                self.events.put_nowait(event)

        self.loop.call_soon_threadsafe(deliver)

    def answer(self, text: str, finish: Finish = "stop") -> None:
        started = Started(T0, 100, 0, MODEL, SamplingParams())
        self.play(started, Emission(T0 + 10 * MS, text, 1), Finished(T0 + 20 * MS, finish))

    @property
    def contents(self) -> list[str]:
        return [message.content for message in self.request.messages]
