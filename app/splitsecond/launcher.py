"""Picking the engine that some settings call for, and running one outside a server."""

import asyncio
import itertools
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from splitsecond.child.process import spawn
from splitsecond.child.wire import Listening
from splitsecond.engines.local.engine import LocalEngine
from splitsecond.engines.local.restart_policy import ATTENDED, RestartPolicy
from splitsecond.engines.remote.engine import RemoteEngine
from splitsecond.errors import PlainError
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Failed
from splitsecond.settings import EngineOverrides, Remote, ServerSettings, Settings

VERSUS_KEY = "SPLITSECOND_VERSUS_KEY"


def model_engine(
    settings: Settings, log_path: Path, restart_policy: RestartPolicy = ATTENDED
) -> LocalEngine | RemoteEngine:
    if settings.remote:
        return RemoteEngine(settings.remote, settings.engine.defaults, system_clock)
    return LocalEngine(settings.model, settings.engine, log_path, system_clock, restart_policy)


@asynccontextmanager
async def running(engine: LocalEngine | RemoteEngine) -> AsyncIterator[Engine]:
    """It may not be ready yet. One that cannot start says so in its status."""
    job = asyncio.create_task(engine.run())
    try:
        yield engine
    finally:
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)


@dataclass(frozen=True)
class LabLauncher:
    settings: Callable[[], Settings]  # they follow the model in use
    versus_key: str | None = None  # a page may name any address, and so gets no key to send there
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.cycle(range(1, 100)))

    def engine(self, overrides: EngineOverrides) -> AbstractAsyncContextManager[Engine]:
        settings = self.settings()
        log_path = settings.data_dir / "lab" / f"engine-{next(self._numbers)}.log"
        return running(model_engine(overrides.apply(settings), log_path))

    def other_server(self, url: str, model: str | None) -> AbstractAsyncContextManager[Engine]:
        return _client(Remote(url, model, self.versus_key))

    @asynccontextmanager
    async def own_server(self) -> AsyncIterator[Engine]:
        """In a process of its own, as the other is. With --remote, that server is ours."""
        settings = self.settings()
        if settings.remote:
            async with _client(settings.remote) as client:
                yield client
            return
        with tempfile.TemporaryDirectory(prefix="splitsecond-") as folder:
            plain = Settings(
                settings.model, settings.engine, ServerSettings(port=0), data_dir=Path(folder)
            )
            async with spawn("splitsecond.cli.child_server", plain) as child:
                report = await anext(child.reports(), None)
                if not isinstance(report, Listening):
                    raise PlainError(
                        report.error if isinstance(report, Failed) else "Our own server crashed."
                    )
                async with _client(Remote(report.url, key_variable=None)) as client:
                    yield client


def _client(remote: Remote) -> AbstractAsyncContextManager[Engine]:
    return running(RemoteEngine(remote, SamplingParams(), system_clock))
