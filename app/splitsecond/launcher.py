"""The choice of an engine for some settings, and ways to run an engine outside a server."""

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
from splitsecond.engines.remote.lab_engine import LabEngine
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
    """Run an engine during the block. Its status says when it is ready, or that it failed."""
    task = asyncio.create_task(engine.run())
    try:
        yield engine
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@dataclass(frozen=True)
class LabLauncher:
    settings: Callable[[], Settings]  # The settings follow the model in use.
    # This names the variable with the other server's key. A page may name any address, so a run
    # that a page starts has none.
    versus_key: str | None = None
    _log_numbers: Iterator[int] = field(default_factory=lambda: itertools.cycle(range(1, 100)))

    def engine(self, overrides: EngineOverrides) -> AbstractAsyncContextManager[Engine]:
        settings = self.settings()
        log_path = settings.data_dir / "lab" / f"engine-{next(self._log_numbers)}.log"
        return running(model_engine(overrides.apply(settings), log_path))

    def other_server(self, url: str, model: str | None) -> AbstractAsyncContextManager[Engine]:
        return _client(Remote(url, model, self.versus_key))

    @asynccontextmanager
    async def own_server(self) -> AsyncIterator[Engine]:
        """Yield a client of --remote, or else of our server, which runs as a child process."""
        settings = self.settings()
        if settings.remote:
            async with _client(settings.remote) as client:
                yield client
            return
        with tempfile.TemporaryDirectory(
            prefix="splitsecond-", ignore_cleanup_errors=True
        ) as folder:
            child_settings = Settings(
                settings.model, settings.engine, ServerSettings(port=0), data_dir=Path(folder)
            )
            async with spawn("splitsecond.cli.child_server", child_settings) as child:
                message = await anext(child.messages(), None)
                if isinstance(message, Failed):
                    raise PlainError(message.error)
                if not isinstance(message, Listening):
                    raise PlainError("Our own server crashed.")
                async with _client(Remote(message.url, key_variable=None)) as client:
                    yield client


def _client(remote: Remote) -> AbstractAsyncContextManager[Engine]:
    return running(LabEngine(remote, SamplingParams(), system_clock))
