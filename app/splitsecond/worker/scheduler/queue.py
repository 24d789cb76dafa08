"""Work for the loop, handed over by the threads that read commands and build prompts."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from splitsecond.protocol.events import Finished, Queued
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.fairness import FAIRNESS_KEYS


@dataclass
class _Waiting:
    joined_ns: int
    told: tuple[int, bool] | None = None  # its place, and whether it waits to share a prompt


class RequestQueue:
    def __init__(self, clock: Clock) -> None:
        self.is_closed = False
        self.news = threading.Event()  # set by all that the loop should look at
        self.tasks: deque[Callable[[], None]] = deque()
        self._clock = clock
        self._lock = threading.Lock()
        self._expected: dict[str, WorkerRequest] = {}  # their prompts are being built
        self._line: dict[WorkerRequest, _Waiting] = {}
        self._taken: dict[str, WorkerRequest] = {}
        self._unsent: dict[str | None, WorkerRequest] = {}  # by conversation, the latest last

    @property
    def line(self) -> list[WorkerRequest]:
        with self._lock:
            return list(self._line)

    @property
    def wanting_room(self) -> list[WorkerRequest]:
        """Those that have been told to wait for it, in the shared pool."""
        with self._lock:
            told = (request for request, waiting in self._line.items() if waiting.told)
            return [request for request in told if not (request.is_sharing or request.is_seeded)]

    @property
    def latest_unsent(self) -> WorkerRequest | None:
        with self._lock:
            return next(reversed(self._unsent.values()), None)

    def expect(self, request: WorkerRequest) -> None:
        with self._lock:
            self._expected[request.body.id] = request

    def add(self, request: WorkerRequest) -> None:
        """Unless it has been cancelled since it was expected."""
        with self._lock:
            if request.has_ended:
                return
            del self._expected[request.body.id]
            self._line[request] = _Waiting(self._clock())
            self._unsent.pop(request.body.conversation, None)
        self.news.set()

    def add_task(self, task: Callable[[], None]) -> None:
        """Brief work for the loop's own thread, between two steps."""
        self.tasks.append(task)
        self.news.set()

    def set_unsent(self, conversation: str, request: WorkerRequest | None) -> None:
        with self._lock:
            self._unsent.pop(conversation, None)
            if request:
                self._unsent[conversation] = request
        self.news.set()

    def finish_unsent(self, request: WorkerRequest) -> None:
        with self._lock:
            if self._unsent.get(request.body.conversation) is request:
                del self._unsent[request.body.conversation]

    def cancel(self, request_id: str) -> None:
        """A waiting job ends here and now. A running one is flagged, for the loop to end."""
        with self._lock:
            if running := self._taken.get(request_id):
                running.cancelled = True
            if expected := self._expected.pop(request_id, None):
                expected.cut_short()
            for request in [request for request in self._line if request.body.id == request_id]:
                request.spent("queue", self._line.pop(request).joined_ns)
                request.emit(Finished(self._clock(), "cancelled"))
        self.news.set()

    def close(self) -> None:
        self.is_closed = True
        self.news.set()

    def take(self, request: WorkerRequest, since_ns: int) -> bool:
        """Unless it has been cancelled. It waited until `since_ns`. Its party goes to the back."""
        with self._lock:
            if waiting := self._line.pop(request, None):
                self._taken[request.body.id] = request
                request.spent("queue", waiting.joined_ns, since_ns)
                for key in reversed(FAIRNESS_KEYS):
                    for fellow in [other for other in self._line if key(other) == key(request)]:
                        self._line[fellow] = self._line.pop(fellow)
            return waiting is not None

    def hold(self, request: WorkerRequest, place: int) -> None:
        with self._lock:
            if (waiting := self._line.get(request)) and waiting.told != (place, request.is_sharing):
                waiting.told = place, request.is_sharing
                request.emit(Queued(self._clock(), place, request.is_sharing))

    def discard(self, request: WorkerRequest) -> None:
        with self._lock:
            # One that was stopped may have been continued since, under the same id.
            for jobs in (self._expected, self._taken):
                if jobs.get(request.body.id) is request:
                    del jobs[request.body.id]
