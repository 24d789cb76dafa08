"""One worker's process, from its start to its end."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from splitsecond.child.process import Child, spawn
from splitsecond.child.wire import (
    Asleep,
    ChildMessage,
    EventBatch,
    Launch,
    Logged,
    QueryReply,
    Sleep,
    Wake,
    WorkerStage,
)
from splitsecond.engines.local.open_requests import OpenRequests
from splitsecond.engines.local.pending_queries import PendingQueries
from splitsecond.engines.local.restart_policy import RestartPolicy
from splitsecond.engines.local.watchdog import Watchdog
from splitsecond.errors import PlainError
from splitsecond.protocol.events import EngineEvent, Finished, Spent
from splitsecond.protocol.status import Failed, Loading, OnLoading, Ready
from splitsecond.suspension import running_clock, running_timeout

PARKING_TIMEOUT_S = 3  # at shutdown, for saved chats to reach the disk
RESTING_TIMEOUT_S = 30  # the same when it is unloaded

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerEnvironment:
    """What all of an engine's workers have in common."""

    restart_policy: RestartPolicy
    log_path: Path
    stderr: int
    requests: OpenRequests
    questions: PendingQueries
    on_end: Callable[["WorkerProcess"], None]


class WorkerProcess:
    def __init__(self, launch: Launch, premises: WorkerEnvironment) -> None:
        self.child: Child | None = None  # for as long as it lives
        self.is_active = False
        self.is_saving = False  # It is writing its chats' states to disk, on its way to sleep.
        self.has_answered = False
        self.fate = ""  # why it ended, unless it was told to
        self._path, self._around = launch.path, premises
        self.progress_messages = 0
        self.loading_since_ns: int | None = None
        self._stages: asyncio.Queue[WorkerStage | None] = asyncio.Queue()
        self._life = asyncio.create_task(self._live(launch))

    @property
    def is_awaited(self) -> bool:
        has_work = self._around.requests.are_being_worked_on or bool(self._around.questions)
        return self.loading_since_ns is not None or (self.is_active and has_work)

    @property
    def silence_ns(self) -> int:
        """The time since the last event of any reply. It is 0 unless the worker takes requests."""
        requests = self._around.requests
        return requests.silence_ns() if requests.worker is self.child else 0

    def wake(self) -> None:
        if self.child:
            self.child.send(Wake())

    async def ready(self, on_progress: OnLoading) -> Ready:
        ready = await self._reach(Ready, on_progress)
        self.is_active = True
        return ready

    async def rest(self) -> None:
        """One that does not manage it is ended."""
        if not (self.is_active and self.child):
            return
        self.is_active = False
        self.is_saving = True
        self.child.send(Sleep())
        try:
            async with running_timeout(RESTING_TIMEOUT_S):
                await self._reach(Asleep, lambda _loading: None)
        except (PlainError, TimeoutError):
            await self.end()

    async def end(self) -> None:
        if not self._life.cancelling():  # a second would cut its parking short
            self._life.cancel()
        self.child, self.is_active = None, False
        await asyncio.wait([self._life])

    def kill(self, fate: str) -> None:
        """As a crash would."""
        if self.child:
            self.fate = fate
            self.child.kill()

    def fail_loading(self, error: str) -> None:
        self._stages.put_nowait(Failed(error))

    async def _live(self, launch: Launch) -> None:
        around, module = self._around, self._around.restart_policy.worker
        try:
            async with (
                spawn(module, launch, around.stderr, PARKING_TIMEOUT_S) as child,
                asyncio.TaskGroup() as tasks,
            ):
                self.child = child
                policy = around.restart_policy
                watchdog = Watchdog(self, child.pid, self._path, policy, running_clock())
                watching = tasks.create_task(watchdog.run())
                await self._listen(child)
                watching.cancel()
                fate = await child.fate()
                self.fate = self.fate or fate
        except Exception:  # nobody must go on waiting for it
            log.exception("The model's process could not be followed.")
            self.fate = "it could not be followed"
        self.child = None
        self._stages.put_nowait(None)
        around.on_end(self)

    async def _listen(self, child: Child) -> None:
        around = self._around
        async for report in child.reports():
            self.progress_messages += _shows_progress(report)
            match report:
                case EventBatch(request_id, events):
                    for event in events:
                        around.requests.deliver(request_id, event)
                    self.has_answered |= _is_answer(events[-1])
                case QueryReply():
                    around.questions.deliver(report)
                case Logged(line):
                    log.info("%s", line)
                case Failed(error) if self.is_active:  # its last words
                    log.warning("%s", error)
                case Asleep():
                    self.is_saving = False
                    self._stages.put_nowait(report)
                case Loading() | Ready() | Failed():
                    self._stages.put_nowait(report)

    async def _reach(self, wanted: type[T], on_progress: OnLoading) -> T:
        while not isinstance(stage := await self._next_stage(), wanted):
            match stage:
                case Loading():
                    on_progress(stage)
                case Failed(reason):
                    raise PlainError(reason)
                case None:
                    raise PlainError(
                        f"The engine crashed while loading {self._path} ({self.fate}).\nThe file "
                        f"may be damaged, or too large for the memory. See {self._around.log_path}."
                    )
        return stage

    async def _next_stage(self) -> WorkerStage | None:
        self.loading_since_ns = running_clock()()
        try:
            return await self._stages.get()
        finally:
            self.loading_since_ns = None


def _shows_progress(report: ChildMessage) -> bool:
    """Even beside a hung decode loop, requests are taken in, refused and stopped."""
    if isinstance(report, EventBatch):
        return not all(isinstance(event, Spent | Finished) for event in report.events)
    return not isinstance(report, QueryReply)


def _is_answer(event: EngineEvent) -> bool:
    return isinstance(event, Finished) and event.finish not in ("error", "cancelled")
