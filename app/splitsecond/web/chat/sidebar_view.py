"""One page's list of chats."""

from datetime import date
from itertools import groupby

from markupsafe import Markup

from splitsecond.web.services import Services

CHATS_AT_ONCE = 50


class SidebarView:
    def __init__(self, services: Services, current: str) -> None:
        self._services = services
        self._current = current
        self._limit = CHATS_AT_ONCE

    def grow(self) -> None:
        self._limit += CHATS_AT_ONCE

    def parts(self) -> dict[str, Markup]:
        chats = self._services.chats
        render = self._services.templates.render
        records = chats.history.recent(self._limit + 1)
        today = chats.calendar().astimezone().date()
        groups = groupby(
            records[: self._limit], lambda r: _period(r.active_at.astimezone().date(), today)
        )
        has_more = len(records) > self._limit
        problem = self._services.replies.history_writer.problem
        listed = {"groups": groups, "has_more": has_more, "current": self._current}
        return {
            "chats": render("chat/chats", revision=chats.revision, **listed),
            "storage": render("chat/storage", problem=problem),
        }


def _period(day: date, today: date) -> str:
    age = (today - day).days
    if age < 2:
        return "Yesterday" if age == 1 else "Today"
    return "Past week" if age < 7 else f"{day:%B %Y}"
