"""Starts the worker process, passes on what it reports, and replaces it if it dies or freezes."""

import asyncio
import importlib.util
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from splitsecond.changes import Changes
from splitsecond.child.outside import Child, spawn
from splitsecond.child.wire import (
    Answered,
    Happened,
    Launch,
    Logged,
    Report,
)
from splitsecond.engines.questions import OpenQuestions
from splitsecond.engines.requests import OpenRequests
from splitsecond.errors import PlainError
from splitsecond.metrics.round import NS_PER_S
from splitsecond.models.obtain import obtain
from splitsecond.protocol import (
    Failed,
    Loading,
    Ready,
    Status,
)
from splitsecond.settings import EngineSettings, ModelChoice

LONGEST_PAUSE_S = 30
PARKING_PATIENCE_S = 3  # at shutdown, for saved chats to reach the disk

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Supervision:
    keeps_trying: bool = False  # also with a model that has never started
    patience_s: float | None = None  # a worker that is silent on its replies this long is restarted
    loading_patience_s: float | None = None  # the same while it loads and warms up
    worker: str = "splitsecond.worker"


ATTENDED = Supervision()
UNATTENDED = Supervision(keeps_trying=True, patience_s=45, loading_patience_s=180)


class Supervisor:
    def __init__(
        self,
        model: ModelChoice,
        settings: EngineSettings,
        log_path: Path,
        supervision: Supervision,
        requests: OpenRequests,
        questions: OpenQuestions,
        on_ready: Callable[[], None],
    ) -> None:
        self.status: Status = Loading("Starting")
        self.worker: Child | None = None  # once it is ready
        self._model = model
        self._settings = settings
        self._log_path = log_path
        self._supervision = supervision
        self._requests = requests
        self._questions = questions
        self._on_ready = on_ready
        self._status_changes = Changes()
        self._launch: Launch | None = None

    def statuses(self) -> AsyncIterator[Status]:
        return self._status_changes.follow(lambda: self.status)

    async def run(self) -> None:
        """Serve until cancelled. Attended, raises `PlainError` if the model never starts."""
        watchdog = asyncio.create_task(self._end_silent_workers())
        try:
            with self._open_log() as log_file:
                if not self._supervision.keeps_trying:
                    await self._run_worker(log_file.fileno())
                await self._keep_restarting(log_file.fileno())
        except Exception as error:  # nobody must go on waiting for it
            self._set_status(Failed(str(error)))
            raise
        finally:
            watchdog.cancel()
            self._requests.end_all("interrupted", "The server was shut down.")

    async def _end_silent_workers(self) -> None:
        while patience_s := self._supervision.patience_s:
            await asyncio.sleep(patience_s / 10)
            if self.worker and self._requests.silence_ns() > patience_s * NS_PER_S:
                log.warning("The model's process has been silent for %g s.", patience_s)
                self.worker.kill()

    async def _keep_restarting(self, stderr: int) -> None:
        pause_s = 1
        while True:
            try:
                await self._run_worker(stderr)
                pause_s = 1
            except PlainError as error:
                self._set_status(Failed(str(error)))
                self._requests.end_all("error", str(error))
                log.warning("%s\nTrying again in %d s.", error, pause_s)
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    async def _prepare(self) -> Launch:
        if not importlib.util.find_spec("llama_cpp"):
            raise PlainError(
                "This installation has no engine (llama-cpp-python), so it can only --replay."
            )
        path = await obtain(self._model, self._set_status)
        if not (name := self._settings.draft_model):
            return Launch(path, self._settings)
        draft = replace(self._model, name=name, quant=None)
        return Launch(path, self._settings, await obtain(draft, self._set_status))

    async def _run_worker(self, stderr: int) -> None:
        """Returns when a worker that was ready has died."""
        launch = self._launch = self._launch or await self._prepare()
        self._set_status(Loading("Loading the model"))
        async with spawn(self._supervision.worker, launch, stderr, PARKING_PATIENCE_S) as worker:
            reports = worker.reports()
            ready = await self._loaded(reports, launch.path)
            self.worker = worker
            self._requests.hand_to(worker)
            self._on_ready()
            self._set_status(ready)
            async for report in reports:
                match report:
                    case Happened(request_id, events):
                        for event in events:
                            self._requests.deliver(request_id, event)
                    case Answered():
                        self._questions.deliver(report)
                    case Logged(line):
                        log.info("%s", line)
                    case Failed(error):
                        raise PlainError(error)
            log.warning("The model's process stopped, and is restarting. See %s.", self._log_path)
            self._set_status(Loading("Restarting the model"))
            self.worker = None
            self._requests.lose_worker()
            self._questions.lose_worker()

    async def _loaded(self, reports: AsyncIterator[Report], path: Path) -> Ready:
        while True:
            try:
                async with asyncio.timeout(self._supervision.loading_patience_s):
                    report = await anext(reports, None)
            except TimeoutError as error:
                raise PlainError(f"The engine stopped answering while loading {path}.") from error
            match report:
                case Ready():
                    return report
                case Loading():
                    self._set_status(report)
                case Failed(reason):
                    raise PlainError(reason)
                case None:
                    raise PlainError(
                        f"The engine crashed while loading {path}.\nThe file may be damaged, "
                        f"or too large for the memory. See {self._log_path}."
                    )

    def _set_status(self, status: Status) -> None:
        self.status = status
        self._status_changes.announce()

    def _open_log(self) -> BinaryIO:
        try:
            self._log_path.parent.mkdir(parents=True, exist_ok=True)
            return self._log_path.open("wb")
        except OSError as error:
            raise PlainError(
                f"Cannot write {self._log_path}: {error.strerror}. Choose another --data-dir."
            ) from error
