"""The request log: the requests that are open, and the latest that have ended."""

import logging
import re
from datetime import datetime
from itertools import islice

import orjson

from splitsecond.changes import Changes
from splitsecond.metrics.log_line import figure_pairs
from splitsecond.protocol.events import (
    Emission,
    EngineEvent,
    Finished,
    Generated,
    Prefilled,
    Prompted,
    Replayed,
    Started,
)
from splitsecond.protocol.quantities import Calendar
from splitsecond.protocol.request import Request, new_id
from splitsecond.request_log.cache_miss import CacheMiss, EarlierPrompt, explain_miss
from splitsecond.request_log.prompt import LoggedPrompt
from splitsecond.timeline.round import Round

MAX_ENDED_REQUESTS = 200
MAX_LOG_BYTES = 64 * 2**20
MAX_COMPARED = 50
EVENT_BYTES = 300  # An event takes about this much memory, and so does each of its logprobs.

_PRODUCT = re.compile(r"[\w./+-]{1,40}", re.ASCII)

log = logging.getLogger(__name__)


class LoggedRequest:
    def __init__(self, request: Request, round_: Round, sent_at: datetime) -> None:
        self.key = new_id()  # The rounds of one reply share a request id.
        self.id = request.id
        self.round = round_
        self.sent_at = sent_at
        self.api_call = request.api_call
        self.conversation = request.conversation
        self.cache_salt = request.cache_salt
        self.assistant_prefix = request.assistant_prefix
        self.tools = tuple(tool.name for tool in request.tools)
        self.must_call = bool(request.must_call)
        self.is_seeded = request.options.seed is not None
        # Only a booth's requests come from neither a program nor a stored chat.
        self.is_from_booth = not (request.api_call or request.may_persist)
        self.has_text = not self.is_from_booth  # Without text, only the figures may be shown.
        self.prompt: LoggedPrompt | None = None
        self.miss: CacheMiss | None = None
        self.size_bytes = 0
        self.open_request: Request | None = request  # It is let go at the end, for its size.

    @property
    def client(self) -> str:
        if not self.api_call:
            return "Booth" if self.is_from_booth else "Chat"
        product = _PRODUCT.match(self.api_call.user_agent)
        return product[0] if product else "API"

    @property
    def avoidable_ms(self) -> float | None:
        """Return the time spent on tokens that had been read before, if that can be known."""
        if not (self.prompt and self.prompt.is_exact):
            return None
        return sum(part.took_ms for part in self.miss.rereadings) if self.miss else 0

    def as_earlier(self, prompt: LoggedPrompt) -> EarlierPrompt:
        round_ = self.round
        unread = (round_.new_tokens or 0) - (round_.computed_tokens or 0)
        computed = len(prompt.tokens) - (unread if prompt.is_exact else 0)
        length = len(prompt.tokens) if self.open_request else computed
        return EarlierPrompt(self.key, prompt, computed, length, self.is_seeded)

    @property
    def scope(self) -> object:
        """Only equal scopes are compared, so deleting a chat leaves no quotation of it behind."""
        model = self.round.started and self.round.started.model
        return self.conversation, self.cache_salt, model and (model.name, model.quant)


class RequestLog:
    def __init__(self, calendar: Calendar) -> None:
        self.requests: dict[str, LoggedRequest] = {}  # The oldest comes first.
        self.changes = Changes()  # It announces a request's arrival, end or removal.
        self.api_arrivals = Changes()
        self._calendar = calendar

    @property
    def open_api_requests(self) -> list[LoggedRequest]:
        return [entry for entry in self.requests.values() if entry.open_request and entry.api_call]

    def begin(self, request: Request, round_: Round) -> LoggedRequest:
        entry = LoggedRequest(request, round_, self._calendar())
        self.requests[entry.key] = entry
        self.changes.announce()
        if request.api_call:
            self.api_arrivals.announce()
        return entry

    def add(self, entry: LoggedRequest, event: EngineEvent) -> None:
        if not (request := entry.open_request):
            return
        if not isinstance(event, Prompted | Generated):
            entry.round.add(event)
        try:
            if entry.has_text:
                self._follow_prompt(entry, request, event)
        except Exception as error:  # The request must go on. The message might quote its prompt.
            log.error("Comparing a prompt failed: %s.", type(error).__name__)
            entry.prompt = entry.miss = None
        if isinstance(event, Replayed):  # No engine serves a recording.
            entry.open_request = None
            self._drop(entry)
        elif isinstance(event, Finished):
            self._end(entry)

    def forget(self, conversation: str) -> None:
        for entry in list(self.requests.values()):
            if entry.conversation == conversation:
                self._drop(entry)

    def clear(self) -> None:
        """Drop every prompt. An open request keeps its row until it ends, so it can be stopped."""
        for entry in self.requests.values():
            entry.has_text = False
            entry.prompt = entry.miss = None
        self.requests = {key: e for key, e in self.requests.items() if e.open_request}
        self.changes.announce()

    def _follow_prompt(self, entry: LoggedRequest, request: Request, event: EngineEvent) -> None:
        match event:
            case Prompted():
                entry.prompt = LoggedPrompt(request, event)
            case Started() if entry.prompt:
                entry.miss = explain_miss(request, entry.prompt, entry.round, self._earlier(entry))
            case Prefilled() if entry.miss:
                for rereading in entry.miss.rereadings:
                    rereading.add(event)
            case Generated() if entry.prompt:
                entry.prompt.add_reply(event, entry.round)
            # A remote reply is timed as it arrives, so this work must wait for its end.
            case Finished() if entry.round.forwarded and entry.round.started:
                entry.prompt = LoggedPrompt(request, None)
                entry.miss = explain_miss(request, entry.prompt, entry.round, self._earlier(entry))

    def _earlier(self, entry: LoggedRequest) -> list[EarlierPrompt]:
        earlier = (
            other.as_earlier(other.prompt)
            for other in reversed(self.requests.values())
            if other.prompt and other is not entry and other.scope == entry.scope
        )
        return list(islice(earlier, MAX_COMPARED))

    def _end(self, entry: LoggedRequest) -> None:
        entry.open_request = None
        if entry.api_call:  # A chat's reply has a line of its own.
            log.info("%s", _log_line(entry, entry.api_call.route))
        entry.size_bytes = _size_of(entry)
        self._trim()
        self.changes.announce()

    def _drop(self, entry: LoggedRequest) -> None:
        self.requests.pop(entry.key, None)
        self.changes.announce()

    def _trim(self) -> None:
        ended = [entry for entry in reversed(self.requests.values()) if not entry.open_request]
        size_bytes = 0
        for count, entry in enumerate(ended, 1):
            is_cleared = not (entry.has_text or entry.is_from_booth)
            if is_cleared or entry.size_bytes > MAX_LOG_BYTES:
                del self.requests[entry.key]
                continue
            size_bytes += entry.size_bytes
            if count > MAX_ENDED_REQUESTS or size_bytes > MAX_LOG_BYTES:
                del self.requests[entry.key]


def _size_of(entry: LoggedRequest) -> int:
    events = entry.round.events
    picks = (pick for e in events if isinstance(e, Emission) for pick in e.picks or ())
    items = len(events) + sum(1 + len(pick.alternatives) for pick in picks)
    prompt_bytes = entry.prompt.size_bytes if entry.prompt else 0
    started, finished = entry.round.started, entry.round.finished
    texts = entry.assistant_prefix, entry.tools, entry.api_call, started, finished
    return EVENT_BYTES * items + prompt_bytes + len(orjson.dumps(texts))


def _log_line(entry: LoggedRequest, route: str) -> str:
    finished = entry.round.finished
    state = "refused" if finished and finished.refused else entry.round.state
    pairs = figure_pairs(entry.round, avoidable_ms=entry.avoidable_ms)
    return f"request {entry.id} {state} route={route} client={entry.client} {pairs}"
