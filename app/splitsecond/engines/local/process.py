"""One worker's process, from its start to its end."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from splitsecond.child import wire
from splitsecond.child.process import Child, spawn
from splitsecond.engines.local.open_requests import OpenRequests
from splitsecond.engines.local.pending_queries import PendingQueries
from splitsecond.engines.local.restart_policy import RestartPolicy
from splitsecond.engines.local.watchdog import Watchdog
from splitsecond.errors import PlainError
from splitsecond.protocol.events import EngineEvent, Finished, Spent
from splitsecond.protocol.status import Failed, Loading, OnLoading, Ready
from splitsecond.suspension import running_clock, running_timeout

# A worker has this long to offload its chats to disk, when it is ended and when it is unloaded.
EXIT_TIMEOUT_S = 3
SLEEP_TIMEOUT_S = 30

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerEnvironment:
    """What all of an engine's workers have in common."""

    restart_policy: RestartPolicy
    log_path: Path
    stderr: int
    requests: OpenRequests
    queries: PendingQueries
    on_end: Callable[["WorkerProcess"], None]


class WorkerProcess:
    def __init__(self, launch: wire.Launch, env: WorkerEnvironment) -> None:
        self.child: Child | None = None  # It is set while the process is alive.
        self.is_active = False
        self.is_saving = False  # The worker is offloading its chats to disk before it sleeps.
        self.has_answered = False
        self.exit_reason = ""  # It stays empty if the worker was asked to end.
        self.progress_messages = 0
        self.loading_since_ns: int | None = None
        self._path = launch.path
        self._env = env
        self._stages: asyncio.Queue[wire.WorkerStage | None] = asyncio.Queue()
        self._task = asyncio.create_task(self._run(launch))

    @property
    def is_awaited(self) -> bool:
        has_work = self._env.requests.has_dispatched or bool(self._env.queries)
        return self.loading_since_ns is not None or (self.is_active and has_work)

    @property
    def silence_ns(self) -> int:
        """Return the time since the last event of any reply. It is 0 unless this worker serves."""
        requests = self._env.requests
        return requests.silence_ns() if requests.worker is self.child else 0

    def wake(self) -> None:
        if self.child:
            self.child.send(wire.Wake())

    async def ready(self, on_progress: OnLoading) -> Ready:
        ready = await self._wait_for_stage(Ready, on_progress)
        self.is_active = True
        return ready

    async def sleep(self) -> None:
        """Have the worker offload its chats and free its context. End it if that fails."""
        if not (self.is_active and self.child):
            return
        self.is_active = False
        self.is_saving = True
        self.child.send(wire.Sleep())
        try:
            async with running_timeout(SLEEP_TIMEOUT_S):
                await self._wait_for_stage(wire.Asleep, lambda _loading: None)
        except (PlainError, TimeoutError):
            await self.end()

    async def end(self) -> None:
        if not self._task.cancelling():  # A second cancellation would cut its offloading short.
            self._task.cancel()
        self.child = None
        self.is_active = False
        await asyncio.wait([self._task])

    def kill(self, exit_reason: str) -> None:
        """Kill the process, which is then handled as a crash."""
        if self.child:
            self.exit_reason = exit_reason
            self.child.kill()

    def fail_loading(self, error: str) -> None:
        self._stages.put_nowait(Failed(error))

    async def _run(self, launch: wire.Launch) -> None:
        env = self._env
        policy = env.restart_policy
        try:
            async with (
                spawn(policy.worker, launch, env.stderr, EXIT_TIMEOUT_S) as child,
                asyncio.TaskGroup() as tasks,
            ):
                self.child = child
                watchdog = Watchdog(self, child.pid, self._path, policy, running_clock())
                watching = tasks.create_task(watchdog.run())
                await self._read_messages(child)
                watching.cancel()
                self.exit_reason = self.exit_reason or await child.exit_reason()
        except Exception:  # Whatever failed, those who wait for this worker must be released.
            log.exception("The model's process could not be followed.")
            self.exit_reason = "it could not be followed"
        self.child = None
        self._stages.put_nowait(None)
        env.on_end(self)

    async def _read_messages(self, child: Child) -> None:
        env = self._env
        async for message in child.messages():
            if _shows_progress(message):
                self.progress_messages += 1
            match message:
                case wire.EventBatch(request_id, events):
                    for event in events:
                        env.requests.deliver(request_id, event)
                    self.has_answered |= _is_answer(events[-1])
                case wire.QueryReply():
                    env.queries.deliver(message)
                case wire.Logged(line):
                    log.info("%s", line)
                case Failed(error) if self.is_active:  # The worker is about to exit.
                    log.warning("%s", error)
                case wire.Asleep():
                    self.is_saving = False
                    self._stages.put_nowait(message)
                case Loading() | Ready() | Failed():
                    self._stages.put_nowait(message)

    async def _wait_for_stage(self, wanted: type[T], on_progress: OnLoading) -> T:
        while True:
            stage = await self._next_stage()
            if isinstance(stage, wanted):
                return stage
            match stage:
                case Loading():
                    on_progress(stage)
                case Failed(reason):
                    raise PlainError(reason)
                case None:
                    raise PlainError(
                        f"The engine crashed while loading {self._path} ({self.exit_reason}).\n"
                        "The file may be damaged, or too large for the memory. "
                        f"See {self._env.log_path}."
                    )

    async def _next_stage(self) -> wire.WorkerStage | None:
        self.loading_since_ns = running_clock()()
        try:
            return await self._stages.get()
        finally:
            self.loading_since_ns = None


def _shows_progress(message: wire.ChildMessage) -> bool:
    """Ignore what a worker does even with a hung decode loop: accept, refuse, cancel and answer."""
    if isinstance(message, wire.EventBatch):
        return not all(isinstance(event, Spent | Finished) for event in message.events)
    return not isinstance(message, wire.QueryReply)


def _is_answer(event: EngineEvent) -> bool:
    return isinstance(event, Finished) and event.finish not in ("error", "cancelled")
