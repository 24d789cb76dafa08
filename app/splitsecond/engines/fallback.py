"""An engine that uses the model while the model can run, and recordings while it cannot."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

from splitsecond.changes import Changes
from splitsecond.protocol.engine import Engine, EventStream
from splitsecond.protocol.events import EngineEvent, Finished
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Failed, Loading, Status

# A model that loads, but fails this many replies in a row, is not used for a while.
MAX_FAILURES = 3
RETRY_AFTER_S = 60

log = logging.getLogger(__name__)


class FallbackEngine:
    def __init__(
        self, model: Engine, recordings: Engine, retry_after_s: float = RETRY_AFTER_S
    ) -> None:
        self._model = model
        self._recordings = recordings
        self._retry_after_s = retry_after_s
        self._cannot_load = False
        self._is_backing_off = False
        self._failures = 0
        self._changes = Changes()

    def __getattr__(self, name: str) -> Any:
        """Take the status, the cache and the tokeniser from the engine that is in use."""
        return getattr(self._current, name)

    def statuses(self) -> AsyncIterator[Status]:
        return self._changes.follow(lambda: self.status)

    def submit(self, request: Request) -> EventStream:
        if self._current is self._recordings:
            return self._recordings.submit(request)
        events = self._model.submit(request)
        return EventStream(self._with_fallback(request, events), events.close)

    def cancel(self, request_id: str) -> None:
        self._model.cancel(request_id)
        self._recordings.cancel(request_id)

    def forget(self, conversation: str) -> None:
        self._model.forget(conversation)

    async def follow_model(self) -> None:
        """Track the model's status until cancelled. Recordings stay on until a load succeeds."""
        async for status in self._model.statuses():
            if not isinstance(status, Loading):
                self._cannot_load = isinstance(status, Failed)
            self._changes.announce()

    @property
    def _current(self) -> Engine:
        # The status may have changed before `follow_model` has run.
        has_failed = isinstance(self._model.status, Failed)
        is_unavailable = has_failed or self._cannot_load or self._is_backing_off
        return self._recordings if is_unavailable else self._model

    async def _with_fallback(
        self, request: Request, events: EventStream
    ) -> AsyncIterator[EngineEvent]:
        """Yield the model's events, and then a recording's if the model fails to load."""
        async for event in events:
            if not isinstance(event, Finished):
                yield event
            elif event.finish == "error" and isinstance(self._model.status, Failed):
                async for replayed in self._recordings.submit(request):
                    yield replayed
            else:
                self._count_failures(event)
                yield event

    def _count_failures(self, end: Finished) -> None:
        if end.refused or end.finish == "cancelled":
            return
        self._failures = self._failures + 1 if end.finish == "error" else 0
        if self._failures >= MAX_FAILURES and not self._is_backing_off:
            log.warning("The model keeps failing. Replays stand in for %g s.", self._retry_after_s)
            self._back_off(True)
            asyncio.get_running_loop().call_later(self._retry_after_s, self._back_off, False)

    def _back_off(self, is_backing_off: bool) -> None:
        self._is_backing_off = is_backing_off
        self._changes.announce()
