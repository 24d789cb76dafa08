"""What an experiment works with: engines, texts, and a way to say how far it is."""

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

# For one process's threads to stop spinning, and another to notice that its cores are free again.
REST_S = 0.6
# Unless told, a run takes as many rounds as should end by then. What they find plays no part.
BUDGET_NS = 150 * NS_PER_S
MIN_ROUNDS, MAX_ROUNDS = 2, 12

T = TypeVar("T")
Opening = AbstractAsyncContextManager[Engine]


class Launcher(Protocol):
    """Each engine lasts for its block."""

    def engine(self, restart: EngineOverrides) -> Opening:
        """One like the default, but for these settings."""

    def own_server(self) -> Opening:
        """A client of a server that has the default settings."""

    def other_server(self, url: str, model: str | None) -> Opening: ...


@dataclass
class ExperimentContext:
    run: LabRun
    launcher: Launcher
    running: Engine | None  # the default one, if there is one already
    clock: Clock
    stack: AsyncExitStack
    show: Callable[[Loading], Awaitable[None]]  # called only while nothing is being timed
    sleep: Callable[[float], Awaitable[None]]
    on_request: Callable[[], object]
    is_measuring: bool = False  # Until then, engines are being opened and warmed up.
    dice: random.Random = field(init=False)
    texts: Texts = field(init=False)
    began_ns: int = field(init=False)

    def __post_init__(self) -> None:
        self.dice = random.Random(self.run.seed)
        self.texts = Texts(self.dice)
        self.began_ns = self.clock()

    async def default(self) -> BenchmarkClient:
        if self.running:
            return await self._probe("default", self.running)
        return await self.open("default", self.launcher.engine(EngineOverrides()))

    async def open(self, name: str, opening: Opening) -> BenchmarkClient:
        """It stays open until the run ends. Raises `PlainError` if it cannot start."""
        return await self._probe(name, await self.stack.enter_async_context(opening))

    async def turns(
        self, items: Sequence[T], rounds: int | None, *, in_order: bool = False
    ) -> AsyncIterator[tuple[int, T]]:
        """Each item once in each round, shuffled, with the round's number."""
        round_, planned, start_ns = 0, rounds or MAX_ROUNDS, self.clock()
        while round_ < planned:
            for index, item in enumerate(
                items if in_order else self.dice.sample(items, len(items))
            ):
                await self.advance(round_ * len(items) + index, planned * len(items))
                yield round_, item
            round_ += 1
            if rounds is None and (took_ns := self.clock() - start_ns):
                in_time = (self.began_ns + BUDGET_NS - start_ns) * round_ // took_ns
                planned = min(planned, max(MIN_ROUNDS, round_, in_time))

    async def advance(self, done: int, total: int) -> None:
        self.is_measuring = True
        await self.show(Loading(f"Running {self.run.lab}", done / total))

    async def rest(self) -> None:
        await self.sleep(REST_S)

    async def _probe(self, name: str, engine: Engine) -> BenchmarkClient:
        ready = await once_ready(engine, self.show)
        self.run.subjects.append(Subject(name, ready.model, ready.defaults))
        return BenchmarkClient(
            engine, ready.model, self.run, self.clock, self.began_ns, self.on_request
        )


async def together(*jobs: Coroutine[None, None, object]) -> None:
    """The first failure ends them all, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for job in jobs:
                tasks.create_task(job)
    except* PlainError as failures:
        raise failures.exceptions[0] from None
