"""The requests that have not ended. They outlive any one worker."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from splitsecond.child.process import Child
from splitsecond.child.wire import Cancel, EndReasoning, Submit
from splitsecond.protocol import events
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.suspension import running_clock

_SuspendableEvent = events.Prefilled | events.Emission | events.Finished


@dataclass
class _OpenRequest:
    request: Request
    queue: asyncio.Queue[events.EngineEvent] = field(default_factory=asyncio.Queue)
    worker: Child | None = None
    waiting: events.Queued | None = None  # This event began a wait that is not yet recorded.
    active_ns: int = 0  # A worker last received the request, or sent an event for it, at this time.
    suspended_ns: int = 0  # This process was suspended for this long, and no event says so yet.
    is_cancelled: bool = False
    can_requeue: bool = True  # No worker has sent an event for it, and it was dispatched only once.


class OpenRequests:
    def __init__(self, clock: Clock) -> None:
        self.worker: Child | None = None  # This worker takes new requests.
        self.last_ended_ns = 0
        self._clock = clock
        self._suspended_between = running_clock().suspended_between
        self._open: dict[str, _OpenRequest] = {}
        self._between_rounds: dict[str, Child] = {}  # A reply's rounds all use one worker.
        self._is_draining = False
        self._ended = asyncio.Event()

    def __len__(self) -> int:
        return len(self._open) + len(self._between_rounds)

    @property
    def num_dispatched(self) -> int:
        dispatched = sum(entry.worker is not None for entry in self._open.values())
        return dispatched + len(self._between_rounds)

    @property
    def has_dispatched(self) -> bool:
        return any(entry.worker for entry in self._open.values())

    def add(self, request: Request) -> asyncio.Queue[events.EngineEvent]:
        entry = self._open[request.id] = _OpenRequest(request)
        self._dispatch(entry)
        return entry.queue

    def cancel(self, request_id: str) -> None:
        if self._between_rounds.pop(request_id, None):
            self._ended.set()
        if not (entry := self._open.get(request_id)):
            return
        if entry.worker:
            entry.is_cancelled = True
            entry.worker.send(Cancel(request_id))
        else:
            self._end(entry, "cancelled")

    def end_reasoning(self, request_id: str) -> None:
        entry = self._open.get(request_id)
        if entry and entry.worker:
            entry.worker.send(EndReasoning(request_id))

    def deliver(self, request_id: str, event: events.EngineEvent) -> None:
        entry = self._open[request_id]
        if entry.suspended_ns and isinstance(event, _SuspendableEvent):
            event = replace(event, suspended_ns=event.suspended_ns + entry.suspended_ns)
            entry.suspended_ns = 0
        entry.queue.put_nowait(event)
        entry.active_ns = event.at_ns
        if entry.worker:
            entry.can_requeue = False
        match event:
            case events.Queued():
                entry.waiting = entry.waiting or event
            case events.Spent(phase="queue" | "load"):
                entry.waiting = None
            case events.Finished():
                del self._open[request_id]
                self.last_ended_ns = self._clock()
                if event.finish == "tool_calls" and entry.request.has_rounds and entry.worker:
                    self._between_rounds[request_id] = entry.worker
                self._ended.set()

    def silence_ns(self) -> int:
        """Return the time since the last event of any running request, as they take turns."""
        now = self._clock()
        active_ns = max((e.active_ns for e in self._open.values() if not e.waiting), default=now)
        return now - active_ns - self._suspended_between(active_ns, now)

    def hand_to(self, worker: Child) -> None:
        self.worker = worker
        self._dispatch_held()

    def hold(self) -> None:
        """Make new requests wait for the next `hand_to`. Dispatched requests go on."""
        self.worker = None

    @contextmanager
    def draining(self) -> Iterator[None]:
        """Count the wait of held requests as `queue` time inside the block, not as `load`."""
        self._dispatch_held()
        self._is_draining = True
        try:
            yield
        finally:
            self._dispatch_held()
            self._is_draining = False

    async def until_one_ends(self) -> None:
        self._ended.clear()
        await self._ended.wait()

    def lose_worker(self, reason: str) -> None:
        """Requeue the requests that a dead worker had not begun. Any other may have killed it."""
        self.worker = None
        self._between_rounds.clear()
        self._ended.set()
        for entry in [entry for entry in self._open.values() if entry.worker]:
            if entry.can_requeue:
                entry.waiting = events.Queued(entry.active_ns, None)
            if entry.is_cancelled:
                self._end(entry, "cancelled")
            elif entry.waiting:
                self._dispatch(entry)
            else:
                self._end(entry, "error", f"{reason} It restarts by itself: send again.")

    def end_all(self, finish: events.Finish, error: str) -> None:
        for entry in list(self._open.values()):
            self._end(entry, finish, error)

    def _dispatch_held(self) -> None:
        for entry in self._open.values():
            if not entry.worker:
                self._dispatch(entry)

    def _dispatch(self, entry: _OpenRequest) -> None:
        self._record_wait(entry)
        entry.worker = self._between_rounds.pop(entry.request.id, self.worker)
        if entry.worker:
            entry.active_ns = self._clock()
            entry.worker.send(Submit(entry.request, entry.active_ns))
        else:
            self.deliver(entry.request.id, events.Queued(self._clock(), None))

    def _end(self, entry: _OpenRequest, finish: events.Finish, error: str | None = None) -> None:
        self._record_wait(entry)
        self.deliver(entry.request.id, events.Finished(self._clock(), finish, error))

    def _record_wait(self, entry: _OpenRequest) -> None:
        if since := entry.waiting:
            now = self._clock()
            is_load = since.place is None and not self._is_draining
            suspended_ns = self._suspended_between(since.at_ns, now)
            entry.suspended_ns += suspended_ns
            waited_ns = now - since.at_ns - suspended_ns
            spent = events.Spent(now, "load" if is_load else "queue", waited_ns)
            self.deliver(entry.request.id, spent)
