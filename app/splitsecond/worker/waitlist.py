"""The line of jobs, shared by the thread that admits them and the one that runs them."""

import threading
from collections.abc import Callable

from splitsecond.protocol import Clock, Finished, Queued
from splitsecond.worker.job import Job


class Waitlist:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._joined_ns: dict[Job, int] = {}
        self._running: Job | None = None
        self._chores: list[Callable[[], None]] = []

    def add_chore(self, chore: Callable[[], None]) -> None:
        """Brief work for the loop's own thread, between two jobs."""
        with self._changed:
            self._chores.append(chore)
            self._changed.notify()

    def add(self, job: Job) -> None:
        with self._changed:
            self._joined_ns[job] = self._clock()
            self._announce(first=len(self._joined_ns) - 1)
            self._changed.notify()

    def cancel(self, request_id: str) -> None:
        """A waiting job ends here and now. The running one is flagged, for the loop to end."""
        with self._changed:
            if self._running and self._running.request.id == request_id:
                self._running.cancelled = True
            for index, job in enumerate(self._joined_ns):
                if job.request.id == request_id:
                    job.spent("queue", self._joined_ns.pop(job))
                    job.emit(Finished(self._clock(), "cancelled"))
                    self._announce(first=index)
                    return

    def take(self) -> Job:
        """The next job, when there is one."""
        with self._changed:
            self._running = None
            while self._chores or not self._joined_ns:
                if self._chores:
                    self._chores.pop(0)()
                else:
                    self._changed.wait()
            job = self._running = next(iter(self._joined_ns))
            job.spent("queue", self._joined_ns.pop(job))
            self._announce(first=0)
            return job

    def _announce(self, first: int) -> None:
        is_busy = self._running is not None and not self._running.is_over
        for index, job in list(enumerate(self._joined_ns))[first:]:
            # With the engine idle, the head of the line is about to run: it is not waiting.
            if place := index + is_busy:
                job.emit(Queued(self._clock(), place))
