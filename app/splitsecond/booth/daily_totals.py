"""Today's anonymous totals. A disk that fails stops no visitor, and loses no count."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple
from datetime import date

from splitsecond.chat.turn import Turn
from splitsecond.protocol.quantities import Calendar
from splitsecond.store.booth_days import BoothDays, Totals
from splitsecond.store.failures import StorageError

log = logging.getLogger(__name__)


class DailyTotals:
    def __init__(self, days: BoothDays, calendar: Calendar) -> None:
        self._days = days
        self._calendar = calendar
        self._earlier: dict[date, Totals] = {}  # What was stored before this process counted.
        self._counted: defaultdict[date, Totals] = defaultdict(Totals)

    @property
    def today(self) -> Totals | None:
        """The totals are unknown for as long as the stored ones cannot be read."""
        with suppress(StorageError):
            return self._totals(self._day)
        return None

    def count_visitor(self) -> None:
        self._add(Totals(visitors=1))

    def count_reply(self, turn: Turn) -> None:
        """Only work that the model did for a visitor, as far as it was counted."""
        timeline = turn.timeline
        if timeline.emissions and not timeline.replayed:
            self._add(Totals(0, 1, timeline.first.computed_tokens or 0, timeline.tokens or 0))

    @property
    def _day(self) -> date:
        return self._calendar().astimezone().date()

    def _totals(self, day: date) -> Totals:
        if day not in self._earlier:
            self._earlier[day] = self._days.totals(day)
        return _sum(self._earlier[day], self._counted[day])

    def _add(self, more: Totals) -> None:
        """After a failed read or write, the next one catches up."""
        day = self._day
        self._counted[day] = _sum(self._counted[day], more)
        try:
            totals = self._totals(day)
        except StorageError as error:
            _warn(error)
        else:
            asyncio.ensure_future(self._days.save(day, totals)).add_done_callback(_report)


def _sum(one: Totals, other: Totals) -> Totals:
    return Totals(*map(sum, zip(astuple(one), astuple(other), strict=True)))


def _report(saving: asyncio.Future[object]) -> None:
    try:
        saving.result()
    except StorageError as error:
        _warn(error)


def _warn(error: StorageError) -> None:
    log.warning("The day's totals are not being saved. %s", error)
