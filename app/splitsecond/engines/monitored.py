"""A wrapper around any engine, which reports each request to the monitor and the request log."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from splitsecond.metrics.monitor import Monitor
from splitsecond.protocol.engine import Engine, EventStream
from splitsecond.protocol.events import (
    EngineEvent,
    Finished,
    Generated,
    Prompted,
    Replayed,
    Started,
)
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.request import Request
from splitsecond.request_log.log import LoggedRequest, RequestLog
from splitsecond.timeline.round import Round


@dataclass(frozen=True)
class MonitoredEngine:
    engine: Engine
    monitor: Monitor
    request_log: RequestLog
    clock: Clock

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def submit(self, request: Request) -> EventStream:
        round_ = Round(request.t0_ns or self.clock())
        events = self.engine.submit(request)
        self.monitor.begin(round_, request)
        entry = self.request_log.begin(request, round_)
        return EventStream(self._observe(entry, events), partial(self._abandon, entry, events))

    def forget(self, conversation: str) -> None:
        self.request_log.forget(conversation)
        self.engine.forget(conversation)

    async def _observe(
        self, entry: LoggedRequest, events: EventStream
    ) -> AsyncIterator[EngineEvent]:
        prompted = None
        async for event in events:
            if isinstance(event, Prompted):
                prompted = event
            elif isinstance(event, Generated):
                self.request_log.note_reply(entry, event)
            else:
                entry.round.add(event)
            match event:
                case Started() if prompted:
                    self.request_log.note_prompt(entry, prompted)
                case Replayed():
                    self.monitor.drop(entry.round)
                    self.request_log.drop(entry)
                case Finished():
                    # The request's place must be free before its reader can submit another.
                    self._end(entry)
            yield event

    def _abandon(self, entry: LoggedRequest, events: EventStream) -> None:
        events.close()
        self._end(entry)

    def _end(self, entry: LoggedRequest) -> None:
        if not entry.round.finished:
            entry.round.add(Finished(self.clock(), "cancelled"))
        self.monitor.end(entry.round)
        self.request_log.end(entry)
