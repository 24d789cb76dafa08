"""An engine that emits only the events that a test gives it."""

import asyncio
import dataclasses
import functools
import queue
from dataclasses import dataclass

from harness.fakes.clock import T0, ManualClock
from harness.fakes.engine import MODEL
from splitsecond.changes import Changes
from splitsecond.protocol.cache import CacheUsage, TierUsage
from splitsecond.protocol.event_stream import EventStream, until_finished
from splitsecond.protocol.events import Finished
from splitsecond.protocol.status import Ready
from splitsecond.protocol.tokens import Estimate
from tests.support.events import emission, finished, started

MB = 10**6


class ScriptedCache:
    def __init__(self, *, reads_ahead=True):
        self.reads_ahead = reads_ahead
        self.read_ahead_requests = []
        self.dropped = []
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

    def read_ahead(self, request):
        self.read_ahead_requests.append(request)

    def drop_read_ahead(self, conversation):
        self.dropped.append(conversation)

    async def usage(self):
        return self.held

    async def clear(self):
        held = self.held
        memory, disk = (TierUsage(0, 0, store.budget_bytes) for store in (held.memory, held.disk))
        self.held = CacheUsage(held.mode, 0, 0, 0, held.pool_tokens, memory, disk, True)
        return self.held


class ScriptedEngine:
    def __init__(self, clock):
        self.status = Ready(MODEL)
        self.cache = None
        self.arrivals = queue.Queue()
        self.forgotten = []
        self.cancelled = []
        self._clock = clock
        self._events = {}
        self._status_changes = Changes()

    def statuses(self):
        return self._status_changes.follow(lambda: self.status)

    def become(self, status):
        self.status = status
        self._status_changes.announce()

    def submit(self, request):
        events = self._events[request.id] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        self.arrivals.put(Script(request, events, loop, self._clock, self._clock()))
        cancel = functools.partial(self.cancel, request.id)
        return EventStream(self._read(request.id, events), cancel)

    async def _read(self, request_id, events):
        async for event in until_finished(events):
            if isinstance(event, Finished):
                del self._events[request_id]
            yield event

    def cancel(self, request_id, finish="cancelled"):
        if events := self._events.get(request_id):
            self.cancelled.append(request_id)
            events.put_nowait(Finished(self._clock(), finish))

    async def estimate(self, passage):
        """Count a token for each word, and 10 ms for each token."""
        tokens = len(passage.text.split())
        return Estimate(tokens, 10 * tokens)

    def forget(self, conversation):
        self.forgotten.append(conversation)

    def shut_down(self):
        for request_id in self._events:
            self.cancel(request_id, "interrupted")


@dataclass
class Script:
    request: object
    events: asyncio.Queue
    loop: asyncio.AbstractEventLoop
    clock: ManualClock
    t0_ns: int

    def play(self, *events):
        """Deliver the events at once, timed from this request, and move the clock to the last."""
        events = [dataclasses.replace(e, at_ns=e.at_ns - T0 + self.t0_ns) for e in events]

        def happen():
            self.clock.ns = max(self.clock.ns, events[-1].at_ns)
            for event in events:
                self.events.put_nowait(event)

        self.loop.call_soon_threadsafe(happen)

    def answer(self, text, finish="stop"):
        self.play(started(0), emission(10, text), finished(20, finish))

    @property
    def contents(self):
        return [message.content for message in self.request.messages]
