"""The context that an experiment runs in: its engines, its texts and its progress."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from splitsecond.errors import PlainError
from splitsecond.lab.benchmark_client import BenchmarkClient
from splitsecond.lab.run import LabRun, Subject
from splitsecond.lab.texts import Texts
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.quantities import NS_PER_S, Clock
from splitsecond.protocol.status import Loading
from splitsecond.settings import EngineOverrides
from splitsecond.timeline.following import once_ready

# This lets one engine's threads stop spinning, and the next engine see that its cores are free.
COOLDOWN_S = 0.6
# By default, a run takes as many rounds as should end in this time. Its results play no part.
BUDGET_NS = 150 * NS_PER_S
MIN_ROUNDS, MAX_ROUNDS = 2, 12

T = TypeVar("T")
EngineLaunch = AbstractAsyncContextManager[Engine]


class Launcher(Protocol):
    """A source of engines. Each engine runs until its `async with` block ends."""

    def engine(self, overrides: EngineOverrides) -> EngineLaunch:
        """Start an engine with the default settings, except for the overrides."""

    def own_server(self) -> EngineLaunch:
        """Start a server with the default settings, and connect to it over HTTP."""

    def other_server(self, url: str, model: str | None) -> EngineLaunch: ...


@dataclass
class ExperimentContext:
    run: LabRun
    launcher: Launcher
    running_engine: Engine | None  # If there is one, it serves as the default engine.
    clock: Clock
    stack: AsyncExitStack
    on_progress: Callable[[Loading], Awaitable[None]]  # No request is timed during this call.
    sleep: Callable[[float], Awaitable[None]]
    on_request: Callable[[], object]
    is_measuring: bool = False  # It is False while engines start and warm up.
    rng: random.Random = field(init=False)
    texts: Texts = field(init=False)
    began_ns: int = field(init=False)

    def __post_init__(self) -> None:
        self.rng = random.Random(self.run.seed)
        self.texts = Texts(self.rng)
        self.began_ns = self.clock()

    async def default_client(self) -> BenchmarkClient:
        if self.running_engine:
            return await self._client_for("default", self.running_engine)
        return await self.open_client("default", self.launcher.engine(EngineOverrides()))

    async def open_client(self, name: str, launch: EngineLaunch) -> BenchmarkClient:
        """Start an engine for the rest of the run. Raise `PlainError` if it cannot start."""
        return await self._client_for(name, await self.stack.enter_async_context(launch))

    async def interleave(
        self, items: Sequence[T], rounds: int | None, *, in_order: bool = False
    ) -> AsyncIterator[tuple[int, T]]:
        """Yield each item once in each round, in shuffled order, with the round's number."""
        round_ = 0
        planned = rounds or MAX_ROUNDS
        start_ns = self.clock()
        while round_ < planned:
            order = items if in_order else self.rng.sample(items, len(items))
            for index, item in enumerate(order):
                await self.report_progress(round_ * len(items) + index, planned * len(items))
                yield round_, item
            round_ += 1
            took_ns = self.clock() - start_ns
            if rounds is None and took_ns:
                affordable = (self.began_ns + BUDGET_NS - start_ns) * round_ // took_ns
                planned = min(planned, max(MIN_ROUNDS, round_, affordable))

    async def report_progress(self, done: int, total: int) -> None:
        self.is_measuring = True
        await self.on_progress(Loading(f"Running {self.run.lab}", done / total))

    async def cool_down(self) -> None:
        await self.sleep(COOLDOWN_S)

    async def _client_for(self, name: str, engine: Engine) -> BenchmarkClient:
        ready = await once_ready(engine, self.on_progress)
        self.run.subjects.append(Subject(name, ready.model, ready.defaults))
        return BenchmarkClient(
            engine, ready.model, self.run, self.clock, self.began_ns, self.on_request
        )


async def together(*coroutines: Coroutine[None, None, object]) -> None:
    """Run coroutines concurrently. If one fails, cancel the others and raise its error."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for coroutine in coroutines:
                tasks.create_task(coroutine)
    except* PlainError as failures:
        raise failures.exceptions[0] from None
