"""The requests that have not ended, which outlive any one worker."""

import asyncio
from dataclasses import dataclass, field

from splitsecond.child.outside import Child
from splitsecond.child.wire import Cancel, Submit
from splitsecond.protocol import Clock, EngineEvent, Finish, Finished, Queued, Request, Spent

WORKER_DIED = "The model's process stopped unexpectedly. It restarts by itself: send again."


@dataclass
class _Open:
    request: Request
    events: asyncio.Queue[EngineEvent] = field(default_factory=asyncio.Queue)
    waiting: Queued | None = None  # the event that began a wait that is not yet booked
    heard_ns: int = 0  # when a worker was last given it, or said anything of it
    is_cancelled: bool = False


class OpenRequests:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._worker: Child | None = None
        self._open: dict[str, _Open] = {}

    def add(self, request: Request) -> asyncio.Queue[EngineEvent]:
        entry = self._open[request.id] = _Open(request)
        self._dispatch(entry)
        return entry.events

    def cancel(self, request_id: str) -> None:
        if request_id not in self._open:
            return
        if self._worker:
            self._open[request_id].is_cancelled = True
            self._worker.send(Cancel(request_id))
        else:
            self._end(self._open[request_id], "cancelled")

    def deliver(self, request_id: str, event: EngineEvent) -> None:
        entry = self._open[request_id]
        entry.events.put_nowait(event)
        entry.heard_ns = event.at_ns
        match event:
            case Queued():
                entry.waiting = entry.waiting or event
            case Spent(phase="queue" | "load"):
                entry.waiting = None
            case Finished():
                del self._open[request_id]

    def silence_ns(self) -> int:
        """Since the worker spoke of any request that it should be at work on. They take turns."""
        now = self._clock()
        return min((now - e.heard_ns for e in self._open.values() if not e.waiting), default=0)

    def hand_to(self, worker: Child) -> None:
        self._worker = worker
        for entry in self._open.values():
            self._dispatch(entry)

    def lose_worker(self) -> None:
        """Those waiting in line wait on for the next worker. Any other may have killed this one."""
        self._worker = None
        for entry in list(self._open.values()):
            if entry.is_cancelled:
                self._end(entry, "cancelled")
            elif entry.waiting:
                self._dispatch(entry)
            else:
                self._end(entry, "error", WORKER_DIED)

    def end_all(self, finish: Finish, error: str) -> None:
        for entry in list(self._open.values()):
            self._end(entry, finish, error)

    def _dispatch(self, entry: _Open) -> None:
        self._book_wait(entry)
        if self._worker:
            entry.heard_ns = self._clock()
            self._worker.send(Submit(entry.request, entry.heard_ns))
        else:
            self.deliver(entry.request.id, Queued(self._clock(), None))

    def _end(self, entry: _Open, finish: Finish, error: str | None = None) -> None:
        self._book_wait(entry)
        self.deliver(entry.request.id, Finished(self._clock(), finish, error))

    def _book_wait(self, entry: _Open) -> None:
        if since := entry.waiting:
            now = self._clock()
            spent = Spent(now, "load" if since.place is None else "queue", now - since.at_ns)
            self.deliver(entry.request.id, spent)
