"""The lab's runner. It performs and saves one run at a time, and a run outlives its page."""

import asyncio
import importlib.metadata
import logging
import platform
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from splitsecond.changes import Changes, is_set_within
from splitsecond.errors import PlainError
from splitsecond.lab.context import ExperimentContext, Launcher
from splitsecond.lab.experiment import Experiment
from splitsecond.lab.run import LabRun
from splitsecond.lab.run_store import RunStore
from splitsecond.metrics.hardware import this_machine
from splitsecond.metrics.monitor import Monitor
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.quantities import NS_PER_S, Calendar, Clock
from splitsecond.protocol.status import Loading

MIN_UPDATE_GAP_NS = 2 * NS_PER_S
DRAW_PAUSE_S = 0.3  # A page that drew during a request would take the model's cores.
ACCEPT_TIMEOUT_S = 10  # A form waits at most this long for engines to start.

log = logging.getLogger(__name__)


@dataclass
class LabRunner:
    run_store: RunStore
    launcher: Launcher
    clock: Clock
    calendar: Calendar
    engine: Engine | None = None  # In a server, this is the server's own engine.
    monitor: Monitor | None = None  # It counts that server's requests from other clients.
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    changes: Changes = field(default_factory=Changes)
    watchers: int = 0  # This many pages draw each change.
    # Each stops some work that the server began by itself. A run calls them before it starts.
    before_run: set[Callable[[], Awaitable[None]]] = field(default_factory=set)
    latest: LabRun | None = None
    is_latest_kept: bool = False  # A run is saved only once it begins to measure.
    progress: Loading | None = None  # It is None unless a run is under way.
    _task: asyncio.Task[None] | None = None
    _published_ns: int = 0
    _has_asked_or_ended: asyncio.Event = field(default_factory=asyncio.Event)

    def start(self, experiment: Experiment, seed: int | None = None) -> LabRun:
        """Start a run. A seed that was used before gives prompts that may still be cached."""
        if self.progress:
            raise PlainError("A run is under way, and another would disturb it. Stop it, or wait.")
        run = LabRun(
            id=secrets.token_hex(6),
            lab=experiment.name,
            started_at=self.calendar(),
            plan=experiment.model_dump(mode="json"),
            seed=secrets.randbits(48) if seed is None else seed,
            hardware=this_machine(),
            versions=_versions(),
        )
        self.latest = run
        self.progress = Loading("Starting")
        self.is_latest_kept = False
        self._has_asked_or_ended = asyncio.Event()
        self._task = asyncio.create_task(self._perform(experiment, run))
        self._task.add_done_callback(lambda task: self._on_done(task, run))
        return run

    async def accept(self, experiment: Experiment) -> LabRun:
        """Start a run, and wait for its first request. Raise `PlainError` if it fails sooner."""
        run = self.start(experiment)
        await is_set_within(self._has_asked_or_ended, ACCEPT_TIMEOUT_S)
        if run.error:
            raise PlainError(run.error)
        return run

    def interrupt(self) -> None:
        if self._task and not self._task.cancelling():
            self._task.cancel()

    async def stop(self) -> None:
        if self._task and not self._task.done():
            self.interrupt()
            await asyncio.wait([self._task])

    def find(self, run_id: str) -> LabRun | None:
        is_latest = self.latest is not None and self.latest.id == run_id
        return self.latest if is_latest else self.run_store.find(run_id)

    def progress_of(self, run: LabRun) -> Loading | None:
        return self.progress if self.latest and self.latest.id == run.id else None

    async def remove(self, run: LabRun) -> None:
        if run is self.latest:
            await self.stop()
            self.latest = None
        self.run_store.remove(run.id)

    async def _perform(self, experiment: Experiment, run: LabRun) -> None:
        await asyncio.gather(*(stop_work() for stop_work in self.before_run))
        began_ns = self.clock()
        ended_before = self.monitor.ended if self.monitor else 0

        def update_totals() -> None:
            run.took_s = (self.clock() - began_ns) / NS_PER_S
            run.other_requests = self.monitor.begun - ended_before if self.monitor else 0

        async def update(progress: Loading) -> None:
            update_totals()
            if ctx.is_measuring and not self.is_latest_kept:
                # Saving now fails the run early if the folder cannot be written.
                self.run_store.save(run)
                self.is_latest_kept = True
            await self._publish(run, progress)

        async with AsyncExitStack() as stack:
            stack.callback(update_totals)
            on_request = self._has_asked_or_ended.set
            ctx = ExperimentContext(
                run, self.launcher, self.engine, self.clock, stack, update, self.sleep, on_request
            )
            await experiment.measure(ctx)

    async def _publish(self, run: LabRun, progress: Loading) -> None:
        is_same_activity = self.progress is not None and self.progress.activity == progress.activity
        self.progress = progress
        if is_same_activity and self.clock() - self._published_ns < MIN_UPDATE_GAP_NS:
            return
        self._save(run)
        self.changes.announce()
        await self.sleep(DRAW_PAUSE_S if self.watchers else 0.01)
        self._published_ns = self.clock()

    def _on_done(self, task: asyncio.Task[None], run: LabRun) -> None:
        if task.cancelled():
            run.state = "stopped"
        elif error := task.exception():
            run.state = "failed"
            run.error = str(error)
            if not isinstance(error, PlainError):
                log.error("The run broke down.", exc_info=error)
        else:
            run.state = "done"
        self.progress = None
        self._has_asked_or_ended.set()
        self.changes.announce()
        self._save(run)

    def _save(self, run: LabRun) -> None:
        """Save the run, and only log a failure: the latest can still be read and downloaded."""
        try:
            if self.is_latest_kept:
                self.run_store.save(run)
        except PlainError as error:
            log.warning("%s", error)


def _versions() -> dict[str, str]:
    versions = {}
    for name in ("splitsecond", "llama-cpp-python"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions | {"Python": platform.python_version()}
