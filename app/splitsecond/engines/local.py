"""The engine that runs a model on this machine, in a worker process that it keeps alive."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from splitsecond.changes import Changes
from splitsecond.child.outside import Child, spawn
from splitsecond.child.wire import Cancel, Happened, Launch, Submit
from splitsecond.errors import PlainError
from splitsecond.models.obtain import obtain
from splitsecond.protocol import (
    Clock,
    Event,
    Failed,
    Finished,
    Loading,
    Queued,
    Ready,
    Request,
    Spent,
    Status,
)
from splitsecond.settings import EngineSettings, ModelChoice

LONGEST_PAUSE_S = 30
WORKER_DIED = "The model's process stopped unexpectedly. It restarts by itself: send again."


@dataclass
class _Open:
    """A request that has not had its `Finished` yet."""

    request: Request
    events: asyncio.Queue[Event] = field(default_factory=asyncio.Queue)
    held_since_ns: int | None = None  # while it waits for a worker


class LocalEngine:
    def __init__(
        self, model: ModelChoice, settings: EngineSettings, log_path: Path, clock: Clock
    ) -> None:
        self._model = model
        self._settings = settings
        self._log_path = log_path
        self._clock = clock
        self._status: Status = Loading("Starting")
        self._status_changes = Changes()
        self._worker: Child | None = None
        self._open: dict[str, _Open] = {}

    @property
    def status(self) -> Status:
        return self._status

    async def statuses(self) -> AsyncIterator[Status]:
        with self._status_changes.watch() as changed:
            while True:
                yield self._status
                await changed.wait()
                changed.clear()

    async def generate(self, request: Request) -> AsyncIterator[Event]:
        entry = self._open[request.id] = _Open(request)
        if self._worker:
            self._worker.send(Submit(request, self._clock()))
        else:
            entry.held_since_ns = self._clock()
            self._deliver(request.id, Queued(entry.held_since_ns, None))
        try:
            while not isinstance(event := await entry.events.get(), Finished):
                yield event
            yield event
        finally:
            self.cancel(request.id)  # in case the reader left early

    def cancel(self, request_id: str) -> None:
        if request_id not in self._open:
            return
        if self._worker:
            self._worker.send(Cancel(request_id))
        else:
            self._end_hold(self._open[request_id])
            self._deliver(request_id, Finished(self._clock(), "cancelled"))

    async def run(self) -> None:
        """Serve until cancelled. Raises `PlainError` if the model cannot start the first time."""
        try:
            launch = Launch(await obtain(self._model, self._set_status), self._settings)
            with self._open_log() as log:
                await self._run_worker(launch, log.fileno())
                await self._keep_restarting(launch, log.fileno())
        finally:
            self._end_all(Finished(self._clock(), "interrupted", "The server was shut down."))

    async def _keep_restarting(self, launch: Launch, log: int) -> None:
        pause_s = 1
        while True:
            try:
                await self._run_worker(launch, log)
                pause_s = 1
            except PlainError as error:
                self._set_status(Failed(str(error)))
                self._end_all(Finished(self._clock(), "error", str(error)))
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    async def _run_worker(self, launch: Launch, log: int) -> None:
        """Returns when a worker that was ready has died."""
        self._set_status(Loading("Loading the model"))
        async with spawn("splitsecond.worker", launch, log) as worker:
            async for report in worker.reports():
                match report:
                    case Happened(request_id, events):
                        for event in events:
                            self._deliver(request_id, event)
                    case Loading():
                        self._set_status(report)
                    case Ready():
                        self._hand_over(worker)
                        self._set_status(report)
                    case Failed(error):
                        raise PlainError(error)
            if self._worker is None:
                raise PlainError(
                    f"The engine crashed while loading {launch.path}.\n"
                    f"The file may be damaged, or too large for the memory. See {self._log_path}."
                )
            self._worker = None
            self._set_status(Loading("Restarting the model"))
            self._end_all(Finished(self._clock(), "error", WORKER_DIED))

    def _hand_over(self, worker: Child) -> None:
        self._worker = worker
        for entry in self._open.values():
            self._end_hold(entry)
            worker.send(Submit(entry.request, self._clock()))

    def _end_hold(self, entry: _Open) -> None:
        if entry.held_since_ns is not None:
            now = self._clock()
            entry.events.put_nowait(Spent(now, "load", now - entry.held_since_ns))
            entry.held_since_ns = None

    def _deliver(self, request_id: str, event: Event) -> None:
        self._open[request_id].events.put_nowait(event)
        if isinstance(event, Finished):
            del self._open[request_id]

    def _end_all(self, ending: Finished) -> None:
        for request_id in list(self._open):
            self._deliver(request_id, ending)

    def _set_status(self, status: Status) -> None:
        self._status = status
        self._status_changes.announce()

    def _open_log(self) -> BinaryIO:
        try:
            self._log_path.parent.mkdir(parents=True, exist_ok=True)
            return self._log_path.open("wb")
        except OSError as error:
            raise PlainError(
                f"Cannot write {self._log_path}: {error.strerror}. Choose another --data-dir."
            ) from error
