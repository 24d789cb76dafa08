"""A booth's totals for each day. Nothing but these counts is stored of a visit."""

from collections.abc import Awaitable
from dataclasses import astuple, dataclass
from datetime import date

from splitsecond.store.database import Database


@dataclass(frozen=True)
class Totals:
    visitors: int = 0
    replies: int = 0
    tokens_read: int = 0
    tokens_written: int = 0


class BoothDays:
    def __init__(self, database: Database) -> None:
        self._database = database

    def totals(self, day: date) -> Totals:
        query = (
            "SELECT visitors, replies, tokens_read, tokens_written FROM booth_days WHERE day = ?"
        )
        return self._database.first(Totals, query, day.isoformat()) or Totals()

    def save(self, day: date, totals: Totals) -> Awaitable[object]:
        query = "INSERT OR REPLACE INTO booth_days VALUES (?, ?, ?, ?, ?)"
        row = (day.isoformat(), *astuple(totals))
        return self._database.write(lambda db: db.execute(query, row).rowcount)
