"""Any engine, with a monitor that sees each of its requests."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from splitsecond.capacity import Capacity
from splitsecond.metrics.monitor import Monitor
from splitsecond.protocol.engine import Cache, Engine
from splitsecond.protocol.events import EngineEvent, Finished, Prompted, Replayed
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Status
from splitsecond.protocol.tokens import Estimate, Passage, TokenizeRequest, Tokens
from splitsecond.timeline.round import Round


@dataclass(frozen=True)
class MonitoredEngine:
    engine: Engine
    monitor: Monitor
    capacity: Capacity
    clock: Clock

    @property
    def status(self) -> Status:
        return self.engine.status

    @property
    def cache(self) -> Cache | None:
        return self.engine.cache

    def statuses(self) -> AsyncIterator[Status]:
        return self.engine.statuses()

    async def generate(self, request: Request) -> AsyncIterator[EngineEvent]:
        round_ = Round(request.t0_ns or self.clock())
        self.capacity.begin(request)
        self.monitor.begin(round_, request)
        try:
            async for event in self.engine.generate(request):
                if not isinstance(event, Prompted):
                    round_.add(event)
                if isinstance(event, Replayed):
                    self.monitor.drop(round_)
                elif isinstance(event, Finished):  # before anyone hears of it, and asks again
                    self.monitor.end(round_, self.clock())
                yield event
        finally:
            self.monitor.end(round_, self.clock())

    def cancel(self, request_id: str) -> None:
        self.engine.cancel(request_id)

    async def estimate(self, passage: Passage) -> Estimate:
        return await self.engine.estimate(passage)

    async def tokenize(self, text: TokenizeRequest) -> Tokens:
        return await self.engine.tokenize(text)

    async def detokenize(self, tokens: Sequence[int]) -> str:
        return await self.engine.detokenize(tokens)

    def forget(self, conversation: str) -> None:
        self.engine.forget(conversation)
