"""A wrapper around any engine, which reports each request to the monitor."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from splitsecond.metrics.monitor import Monitor
from splitsecond.protocol.engine import Engine, EventStream
from splitsecond.protocol.events import EngineEvent, Finished, Prompted, Replayed
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.timeline.round import Round


@dataclass(frozen=True)
class MonitoredEngine:
    engine: Engine
    monitor: Monitor
    clock: Clock

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def submit(self, request: Request) -> EventStream:
        round_ = Round(request.t0_ns or self.clock())
        events = self.engine.submit(request)
        self.monitor.begin(round_, request)
        return EventStream(self._observe(round_, events), partial(self._abandon, round_, events))

    async def _observe(self, round_: Round, events: EventStream) -> AsyncIterator[EngineEvent]:
        async for event in events:
            if not isinstance(event, Prompted):
                round_.add(event)
            if isinstance(event, Replayed):
                self.monitor.drop(round_)
            elif isinstance(event, Finished):
                # The request's place must be free before its reader can submit another.
                self.monitor.end(round_, self.clock())
            yield event

    def _abandon(self, round_: Round, events: EventStream) -> None:
        events.close()
        self.monitor.end(round_, self.clock())
