"""Starting, watching and keeping runs, one at a time. A run outlives the page that started it."""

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

NEWS_EVERY_NS = 2 * NS_PER_S
DRAWING_S = 0.3  # a page that drew during a request would take the model's cores
MAX_ACCEPTING_S = 10  # A form waits no longer for engines to start.

log = logging.getLogger(__name__)


@dataclass
class LabRunner:
    run_store: RunStore
    launcher: Launcher
    clock: Clock
    calendar: Calendar
    engine: Engine | None = None  # a server's own
    traffic: Monitor | None = None  # that server's, from anyone else
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    changes: Changes = field(default_factory=Changes)
    watchers: int = 0  # pages that draw each change
    # Each stops some work that the server began by itself. A run calls them before it starts.
    before_run: set[Callable[[], Awaitable[None]]] = field(default_factory=set)
    latest: LabRun | None = None
    is_latest_kept: bool = False  # A run is saved only once it begins to measure.
    progress: Loading | None = None  # while it runs
    _task: asyncio.Task[None] | None = None
    _told_ns: int = 0
    _has_asked_or_ended: asyncio.Event = field(default_factory=asyncio.Event)

    def start(self, plan: Experiment, seed: int | None = None) -> LabRun:
        """A seed that was used before gives prompts that a server may still have cached."""
        if self.progress:
            raise PlainError("A run is under way, and another would disturb it. Stop it, or wait.")
        run = LabRun(
            id=secrets.token_hex(6),
            lab=plan.name,
            started_at=self.calendar(),
            plan=plan.model_dump(mode="json"),
            seed=secrets.randbits(48) if seed is None else seed,
            hardware=this_machine(),
            versions=_versions(),
        )
        self.latest, self.progress = run, Loading("Starting")
        self.is_latest_kept = False
        self._has_asked_or_ended = asyncio.Event()
        self._task = asyncio.create_task(self._conduct(plan, run))
        self._task.add_done_callback(lambda task: self._end(task, run))
        return run

    async def accept(self, plan: Experiment) -> LabRun:
        """Start a run, and wait for its first request. Raises `PlainError` if it fails sooner."""
        run = self.start(plan)
        await is_set_within(self._has_asked_or_ended, MAX_ACCEPTING_S)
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

    async def _conduct(self, plan: Experiment, run: LabRun) -> None:
        await asyncio.gather(*(make_way() for make_way in self.before_run))
        began_ns, ended_before = self.clock(), self.traffic.ended if self.traffic else 0

        def take_stock() -> None:
            run.took_s = (self.clock() - began_ns) / NS_PER_S
            run.other_requests = self.traffic.begun - ended_before if self.traffic else 0

        async def show(progress: Loading) -> None:
            take_stock()
            if bench.is_measuring and not self.is_latest_kept:
                self.run_store.save(
                    run
                )  # A folder that cannot be written fails the run this early.
                self.is_latest_kept = True
            await self._show(run, progress)

        async with AsyncExitStack() as stack:
            stack.callback(take_stock)
            on_request = self._has_asked_or_ended.set
            bench = ExperimentContext(
                run, self.launcher, self.engine, self.clock, stack, show, self.sleep, on_request
            )
            await plan.conduct(bench)

    async def _show(self, run: LabRun, progress: Loading) -> None:
        before, self.progress = self.progress, progress
        is_more_of_the_same = before is not None and before.activity == progress.activity
        if is_more_of_the_same and self.clock() - self._told_ns < NEWS_EVERY_NS:
            return
        self._keep(run)
        self.changes.announce()
        await self.sleep(DRAWING_S if self.watchers else 0.01)
        self._told_ns = self.clock()

    def _end(self, task: asyncio.Task[None], run: LabRun) -> None:
        if task.cancelled():
            run.state = "stopped"
        elif error := task.exception():
            run.state, run.error = "failed", str(error)
            if not isinstance(error, PlainError):
                log.error("The run broke down.", exc_info=error)
        else:
            run.state = "done"
        self.progress = None
        self._has_asked_or_ended.set()
        self.changes.announce()
        self._keep(run)

    def _keep(self, run: LabRun) -> None:
        """A disk that fails ends no run: the latest can still be read, and downloaded."""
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
