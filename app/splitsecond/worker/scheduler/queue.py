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
        self.chores: deque[Callable[[], None]] = deque()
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
            told = (job for job, waiting in self._line.items() if waiting.told)
            return [job for job in told if not (job.is_sharing or job.is_seeded)]

    @property
    def latest_unsent(self) -> WorkerRequest | None:
        with self._lock:
            return next(reversed(self._unsent.values()), None)

    def expect(self, job: WorkerRequest) -> None:
        with self._lock:
            self._expected[job.request.id] = job

    def add(self, job: WorkerRequest) -> None:
        """Unless it has been cancelled since it was expected."""
        with self._lock:
            if job.has_ended:
                return
            del self._expected[job.request.id]
            self._line[job] = _Waiting(self._clock())
            self._unsent.pop(job.request.conversation, None)
        self.news.set()

    def add_chore(self, chore: Callable[[], None]) -> None:
        """Brief work for the loop's own thread, between two steps."""
        self.chores.append(chore)
        self.news.set()

    def set_unsent(self, conversation: str, job: WorkerRequest | None) -> None:
        with self._lock:
            self._unsent.pop(conversation, None)
            if job:
                self._unsent[conversation] = job
        self.news.set()

    def finish_unsent(self, job: WorkerRequest) -> None:
        with self._lock:
            if self._unsent.get(job.request.conversation) is job:
                del self._unsent[job.request.conversation]

    def cancel(self, request_id: str) -> None:
        """A waiting job ends here and now. A running one is flagged, for the loop to end."""
        with self._lock:
            if running := self._taken.get(request_id):
                running.cancelled = True
            if expected := self._expected.pop(request_id, None):
                expected.cut_short()
            for job in [job for job in self._line if job.request.id == request_id]:
                job.spent("queue", self._line.pop(job).joined_ns)
                job.emit(Finished(self._clock(), "cancelled"))
        self.news.set()

    def close(self) -> None:
        self.is_closed = True
        self.news.set()

    def take(self, job: WorkerRequest, since_ns: int) -> bool:
        """Unless it has been cancelled. It waited until `since_ns`. Its party goes to the back."""
        with self._lock:
            if waiting := self._line.pop(job, None):
                self._taken[job.request.id] = job
                job.spent("queue", waiting.joined_ns, since_ns)
                for party in reversed(FAIRNESS_KEYS):
                    for fellow in [other for other in self._line if party(other) == party(job)]:
                        self._line[fellow] = self._line.pop(fellow)
            return waiting is not None

    def hold(self, job: WorkerRequest, place: int) -> None:
        with self._lock:
            if (waiting := self._line.get(job)) and waiting.told != (place, job.is_sharing):
                waiting.told = place, job.is_sharing
                job.emit(Queued(self._clock(), place, job.is_sharing))

    def let_go(self, job: WorkerRequest) -> None:
        with self._lock:
            # One that was stopped may have been continued since, under the same id.
            for jobs in (self._expected, self._taken):
                if jobs.get(job.request.id) is job:
                    del jobs[job.request.id]
