"""One page's copy of the request log, and of the Details that it has open."""

from markupsafe import Markup

from splitsecond.request_log.log import MAX_ENDED_REQUESTS, MAX_LOG_BYTES, LoggedRequest, RequestLog
from splitsecond.web.inspector.view import InspectorView
from splitsecond.web.requests.details import RequestDetails
from splitsecond.web.templating import SentParts, Templates, swap


class RequestsView:
    def __init__(self, request_log: RequestLog, templates: Templates) -> None:
        self._log = request_log
        self._templates = templates
        self._inspected: tuple[RequestDetails, InspectorView] | None = None
        self._rows: dict[str, Markup] = {}  # These are the rows that the page has, oldest first.
        self._settled: set[str] = set()  # These rows were drawn after their requests ended.
        self._summaries = SentParts()

    def inspect(self, key: str | None, token: int | None = None) -> None:
        if key != self._inspected_key:
            self._settled -= {key, self._inspected_key}
            self._inspected = None
            self._summaries = SentParts()
            if (entry := self._log.requests.get(key or "")) and entry.has_text:
                details = RequestDetails(entry)
                self._inspected = details, InspectorView(details, self._templates, key)
        if self._inspected:
            self._inspected[1].show(key, token)

    def parts(self, now_ns: int) -> dict[str, Markup]:
        """Render everything, by element id. A page load and a new socket both start here."""
        self._update_rows(now_ns)
        rows = Markup().join(reversed(self._rows.values()))
        parts = {"requests": self._templates.render("requests/list", rows=rows)}
        details = self._inspected[1].parts(now_ns) if self._inspected else {}
        return parts | self._render_summaries() | details

    def snapshot(self, now_ns: int) -> Markup:
        return SentParts().swaps_to(self.parts(now_ns))

    def frame(self, now_ns: int) -> Markup:
        before = self._rows
        self._update_rows(now_ns)
        swaps = [swap(f"request-{key}", Markup(), "delete") for key in before.keys() - self._rows]
        for key, row in self._rows.items():
            if key not in before:
                swaps.append(swap("requests", row, "afterbegin"))
            elif row != before[key]:
                swaps.append(swap(f"request-{key}", row))
        swaps.append(self._summaries.swaps_to(self._render_summaries()))
        inspector = self._inspected and self._inspected[1]
        if inspector and (due_ns := inspector.due_ns()) is not None and due_ns <= now_ns:
            swaps.append(inspector.frame(now_ns))
        return Markup().join(swaps)

    @property
    def _inspected_key(self) -> str | None:
        return self._inspected[0].entry.key if self._inspected else None

    def _update_rows(self, now_ns: int) -> None:
        entries = self._log.requests
        if self._inspected:
            details = self._inspected[0]
            details.catch_up()
            if details.entry.key not in entries or not details.entry.has_text:
                self._inspected = None
        self._rows = {
            key: self._rows[key] if key in self._settled else self._render_row(entry, now_ns)
            for key, entry in entries.items()
        }
        self._settled = {key for key, entry in entries.items() if not entry.open_request}

    def _render_row(self, entry: LoggedRequest, now_ns: int) -> Markup:
        turn = self._inspected[0].turn if self._inspected else None
        reply = turn.timeline if turn and turn.id == entry.key else None
        return self._templates.render("requests/row", entry=entry, reply=reply, now_ns=now_ns)

    def _render_summaries(self) -> dict[str, Markup]:
        waits = [
            (sum(phases.values()), entry.avoidable_ms)
            for entry in self._log.requests.values()
            if entry.round.started and (phases := entry.round.phases_ms)
            if not entry.round.shares_sibling_prompt  # Several answers have one wait.
        ]
        judged = [(ms, avoidable_ms) for ms, avoidable_ms in waits if avoidable_ms is not None]
        total = self._templates.render(
            "requests/total",
            count=len(judged),
            unjudged=len(waits) - len(judged),
            waited_ms=sum(ms for ms, _ in judged),
            avoidable_ms=sum(ms for _, ms in judged),
            is_empty=not self._log.requests,
            max_requests=MAX_ENDED_REQUESTS,
            max_bytes=MAX_LOG_BYTES,
        )
        if not self._inspected:
            return {"total": total}
        entry = self._inspected[0].entry
        changed = entry.miss and entry.miss.changed
        earlier = self._log.requests.get(changed.earlier_key) if changed else None
        about = self._templates.render("requests/about", entry=entry, earlier=earlier)
        return {"total": total, "inspector-request": about}
