"""Today's anonymous totals. A disk that fails stops no visitor: the next write catches up."""

import asyncio
import logging
from dataclasses import astuple
from datetime import date

from splitsecond.chat.turn import Turn
from splitsecond.protocol.quantities import Calendar
from splitsecond.store.booth_days import BoothDays, Totals
from splitsecond.store.failures import StorageError

log = logging.getLogger(__name__)


class Tally:
    def __init__(self, days: BoothDays, calendar: Calendar) -> None:
        self._days = days
        self._calendar = calendar
        self._day: date | None = None
        self._totals = Totals()

    @property
    def today(self) -> Totals:
        if (day := self._calendar().astimezone().date()) != self._day:
            self._day, self._totals = day, self._days.totals(day)
        return self._totals

    def count_visitor(self) -> None:
        self._add(Totals(visitors=1))

    def count_reply(self, turn: Turn) -> None:
        """Only work that the model did for a visitor, as far as it was counted."""
        timeline = turn.timeline
        if timeline.emissions and not timeline.replayed:
            self._add(Totals(0, 1, timeline.first.computed_tokens or 0, timeline.tokens or 0))

    def _add(self, more: Totals) -> None:
        self._totals = Totals(*map(sum, zip(astuple(self.today), astuple(more), strict=True)))
        assert self._day
        saving = asyncio.ensure_future(self._days.save(self._day, self._totals))
        saving.add_done_callback(_report)


def _report(saving: asyncio.Future[object]) -> None:
    try:
        saving.result()
    except StorageError as error:
        log.warning("The day's totals are not being saved. %s", error)
