"""The engine that runs no model. It plays recordings at their original pace."""

import asyncio
import dataclasses
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from weakref import WeakValueDictionary

from splitsecond.changes import is_set_within
from splitsecond.errors import PlainError
from splitsecond.protocol.engine import EventStream
from splitsecond.protocol.events import Continued, EngineEvent, Finished, Prompted
from splitsecond.protocol.quantities import NS_PER_S, Clock
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Replaying, Status
from splitsecond.protocol.tokens import Estimate, Passage, TokenizeRequest, Tokens
from splitsecond.recordings.reader import Library, Recording

NO_TOKENIZER = "No model is running, so there is no tokenizer."
NO_CONTINUING = "No model is running, and a recording cannot continue this reply."


class ReplayEngine:
    cache = None
    status = Replaying()

    def __init__(self, library: Library, clock: Clock) -> None:
        self._least_recent_first = deque(library.values())
        self._clock = clock
        # An entry lasts as long as the stream that waits on it.
        self._stops: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    async def statuses(self) -> AsyncIterator[Status]:
        yield self.status

    def submit(self, request: Request) -> EventStream:
        stop = self._stops[request.id] = asyncio.Event()
        return EventStream(self._play(request, self._clock(), stop), stop.set)

    def cancel(self, request_id: str) -> None:
        if stop := self._stops.get(request_id):
            stop.set()

    def end_reasoning(self, request_id: str) -> None:
        """Do nothing, because a recording cannot change."""

    async def apply_template(self, request: Request) -> str:
        raise PlainError(NO_TOKENIZER)

    async def count_tokens(self, request: Request) -> int:
        raise PlainError(NO_TOKENIZER)

    async def estimate(self, passage: Passage) -> Estimate:
        raise PlainError("No model is running to count its tokens.")

    async def tokenize(self, text: TokenizeRequest) -> Tokens:
        raise PlainError(NO_TOKENIZER)

    async def detokenize(self, tokens: Sequence[int]) -> str:
        raise PlainError(NO_TOKENIZER)

    def forget(self, conversation: str) -> None:
        """Do nothing, because nothing of a request is kept."""

    async def _play(
        self, request: Request, t0_ns: int, stop: asyncio.Event
    ) -> AsyncIterator[EngineEvent]:
        """Yield a recording's events. A late event keeps its stamp, so that no figure changes."""
        if request.assistant_prefix or request.cut_call_tokens:
            yield Finished(self._clock(), "error", NO_CONTINUING, refused=True)
            return
        for event in _events_of(self._choose(request)):
            due_ns = t0_ns + event.at_ns
            wait_s = (due_ns - self._clock()) / NS_PER_S
            if wait_s > 0 and await is_set_within(stop, wait_s):
                yield Finished(min(self._clock(), due_ns), "cancelled")
                return
            yield dataclasses.replace(event, at_ns=due_ns)

    def _choose(self, request: Request) -> Recording:
        """Return the recording most like the request. Equally good recordings take turns."""
        chosen = max(self._least_recent_first, key=lambda recording: _likeness(recording, request))
        self._least_recent_first.remove(chosen)
        self._least_recent_first.append(chosen)
        return chosen


def _likeness(recording: Recording, request: Request) -> tuple[bool, ...]:
    question = recording.question
    typed = "".join(last.content for last in request.messages[-1:]).strip().casefold()
    wordings = (question.message, recording.messages[-1].content)
    if typed not in (wording.strip().casefold() for wording in wordings):
        return False, not question.attachments and recording.past == "none"
    used = question.setup.options
    asked = request.options
    return (
        True,
        (used.prefill or "batched") == (asked.prefill or "batched"),
        (used.reuse is False) == (asked.reuse is False),
    )


def _events_of(recording: Recording) -> Iterator[EngineEvent]:
    """Yield a recording's events as an engine would: with prompts, and with the end last."""
    timeline = recording.timeline
    round_ = 0
    end = timeline.finished
    assert end
    for event in timeline.events:
        if isinstance(event, Continued):
            round_ += 1
        if event.kind == "started" and round_ in recording.prompts:
            yield Prompted(event.at_ns, recording.prompts[round_])
        if event.kind == "painted":
            yield dataclasses.replace(event, at_ns=min(event.at_ns, end.at_ns))
        elif event is not end:
            yield _unrefused(event) if isinstance(event, Finished) else event
    yield _unrefused(end)


def _unrefused(end: Finished) -> Finished:
    """Clear a refusal, which applied to the recorded request and not to this one."""
    return dataclasses.replace(end, refused=False, leave_out=None)
