"""Today's anonymous totals. A storage failure stops no visitor and loses no count."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import astuple
from datetime import date

from splitsecond.chat.turn import Turn
from splitsecond.protocol.quantities import Calendar
from splitsecond.store.booth_days import BoothDays, Totals
from splitsecond.store.failures import StorageError

log = logging.getLogger(__name__)

_NOT_SAVED = "The day's totals are not being saved. %s"


class DailyTotals:
    def __init__(self, days: BoothDays, calendar: Calendar) -> None:
        self._days = days
        self._calendar = calendar
        self._stored: dict[date, Totals] = {}  # Earlier processes stored these totals.
        self._counted: defaultdict[date, Totals] = defaultdict(Totals)

    @property
    def today(self) -> Totals | None:
        """Return today's totals, or None for as long as the stored totals cannot be read."""
        try:
            return self._totals(self._day)
        except StorageError:
            return None

    def count_visitor(self) -> None:
        self._add(Totals(visitors=1))

    def count_reply(self, turn: Turn) -> None:
        """Count a visitor's reply if the model generated it. Unknown token counts add nothing."""
        timeline = turn.timeline
        if timeline.emissions and not timeline.replayed:
            self._add(Totals(0, 1, timeline.first.computed_tokens or 0, timeline.tokens or 0))

    @property
    def _day(self) -> date:
        return self._calendar().astimezone().date()

    def _totals(self, day: date) -> Totals:
        if day not in self._stored:
            self._stored[day] = self._days.totals(day)
        return _sum(self._stored[day], self._counted[day])

    def _add(self, increment: Totals) -> None:
        """Add to today's totals and save them. After a failure, the next save catches up."""
        day = self._day
        self._counted[day] = _sum(self._counted[day], increment)
        try:
            totals = self._totals(day)
        except StorageError as error:
            log.warning(_NOT_SAVED, error)
        else:
            asyncio.ensure_future(self._days.save(day, totals)).add_done_callback(_check_saved)


def _sum(one: Totals, other: Totals) -> Totals:
    return Totals(*map(sum, zip(astuple(one), astuple(other), strict=True)))


def _check_saved(saving: asyncio.Future[object]) -> None:
    try:
        saving.result()
    except StorageError as error:
        log.warning(_NOT_SAVED, error)
