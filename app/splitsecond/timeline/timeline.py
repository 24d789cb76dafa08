"""A whole reply as of some event: one round, and another after each tool's answer or Continue.

Its clock starts at 0 with the first round, and stands still while the reply has ended.
"""

from collections.abc import Iterable
from typing import NamedTuple

from splitsecond.protocol.events import (
    Branched,
    Continued,
    Emission,
    Event,
    Finished,
    Painted,
    Replayed,
    Started,
    ToolAnswered,
)
from splitsecond.protocol.model import Model
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.protocol.request import ToolCall
from splitsecond.protocol.sampling_params import Constraint
from splitsecond.timeline.reasoning import ReasoningSplit
from splitsecond.timeline.round import FINAL_STATES, Round, RoundState
from splitsecond.timeline.tool_use import ToolUse

STOPPED_TOOL = "This call was stopped while it ran. It may have done some of its work."


class ToolExchange(NamedTuple):
    """A call that was answered or had begun to run, and what the model wrote before it."""

    text: str
    answer: str  # the text without its reasoning
    call: ToolCall
    result: str
    round: Round


class Timeline:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        self.rounds = [Round(0)]
        self.emissions: list[Emission] = []
        self.split = ReasoningSplit()
        self.on_screen_ms: float | None = None
        self.replayed: Replayed | None = None
        self.branched_text = ""
        self.exchanges: list[ToolExchange] = []
        self.calling_rounds: list[Round] = []
        self._part: list[str] = []  # the text since the last tool's answer
        self._answered_at: Emission | None = None
        self._reasoning_ns = 0
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        self.events.append(event)
        match event:
            case Emission():
                self._add_text(event)
            case Branched():
                self.branched_text = event.text
            case Started() if not self._part:
                self._begin_part(event)
            case ToolAnswered():
                self._end_part(event.text)
            case Finished() if self.current.use and self.current.use.is_running:
                self._end_part(STOPPED_TOOL)
            case Continued():
                self.rounds.append(Round(event.at_ns))
            case Painted():
                self.on_screen_ms = event.on_screen_ms
            case Replayed():
                self.replayed = event
        self.current.add(event)

    def _begin_part(self, started: Started) -> None:
        if started.opens_reasoning:
            self.split.open()
        if self.branched_text and not self.exchanges:
            self._part.append(self.branched_text)
            self.split.add(self.branched_text)

    def _end_part(self, result: str) -> None:
        if call := self.current.call:
            answer = self.split.end_part()
            self.exchanges.append(ToolExchange(self.open_text, answer, call, result, self.current))
            self._part = []

    def _add_text(self, emission: Emission) -> None:
        if emission.call:
            if self.current not in self.calling_rounds:
                self.calling_rounds.append(self.current)
        elif self.split.may_be_reasoning and (earlier := self.current.emissions):
            self._reasoning_ns += emission.at_ns - earlier[-1].at_ns
        self.emissions.append(emission)
        self._part.append(emission.text)
        self.split.add(emission.text)
        if self._answered_at is None and self.split.answer:
            self._answered_at = emission

    @property
    def first(self) -> Round:
        return self.rounds[0]

    @property
    def current(self) -> Round:
        return self.rounds[-1]

    @property
    def state(self) -> RoundState:
        """While a tool is at work, the next round is queued behind it."""
        if use := self.current.use:
            return FINAL_STATES[use.finished.finish] if use.finished else "queued"
        return self.current.state

    @property
    def finished(self) -> Finished | None:
        return (self.current.use or self.current).finished

    @property
    def is_waiting(self) -> bool:
        """For something whose time is shown as it passes."""
        round_ = self.current
        return round_.use.is_running if round_.use else round_.is_waiting

    @property
    def uses(self) -> list[ToolUse]:
        return [round_.use for round_ in self.calling_rounds if round_.use]

    @property
    def continuations(self) -> int:
        """The rounds that the user asked for, after an end."""
        return sum(bool((round_.use or round_).finished) for round_ in self.rounds[:-1])

    @property
    def tools_ms(self) -> float | None:
        """Unknown while any of it is, and if no tool ran."""
        times = [use.tool_ms for use in self.uses if use.started]
        return sum(filter(None, times)) if times and None not in times else None

    @property
    def later_waits_ms(self) -> float | None:
        """For the first tokens of the rounds that followed a tool's answer, or Continue."""
        return sum(round_.ttft_ms or 0 for round_ in self.rounds[1:]) or None

    @property
    def constraint(self) -> Constraint | None:
        return self.first.started.options.constraint if self.first.started else None

    @property
    def last_ns(self) -> int:
        return self.current.last_ns

    @property
    def text(self) -> str:
        return self.branched_text + "".join(emission.text for emission in self.emissions)

    @property
    def open_text(self) -> str:
        """What a further round would go on from."""
        return "".join(self._part)

    @property
    def answer(self) -> str:
        return self.split.whole()[1]

    @property
    def tokens(self) -> int | None:
        counts = [round_.tokens for round_ in self.rounds if round_.tokens is not None]
        return sum(counts) if len(counts) == len(self.rounds) else None

    @property
    def rate_is_approximate(self) -> bool:
        return any(round_.rate_is_approximate for round_ in self.rounds)

    @property
    def tokens_are_approximate(self) -> bool:
        return any(round_.tokens_are_approximate for round_ in self.rounds)

    @property
    def is_buffered(self) -> bool:
        return any(round_.arrivals.is_buffered for round_ in self.rounds)

    @property
    def is_in_chunks(self) -> bool:
        """Whether a remote server's emissions may be more than a token each."""
        return any(r.forwarded and r.tokens != len(r.emissions) for r in self.rounds)

    @property
    def server(self) -> str | None:
        """The remote one that it came from. Its times are then those of arrival."""
        return next((r.forwarded.server for r in self.rounds if r.forwarded), None)

    @property
    def ttft_ms(self) -> float | None:
        return self.first.ttft_ms

    @property
    def timed_rounds(self) -> list[Round]:
        """Those whose decoding time is known. The speed is theirs alone."""
        return [round_ for round_ in self.rounds if round_.decode_ms is not None]

    @property
    def decode_ms(self) -> float | None:
        timed = self.timed_rounds
        return sum(round_.output_ms for round_ in timed) if timed else None

    @property
    def set_aside_ms(self) -> float | None:
        return sum(round_.set_aside_ms or 0 for round_ in self.rounds) or None

    @property
    def suspended_ms(self) -> float | None:
        return sum(round_.suspended_ms or 0 for round_ in self.rounds) or None

    @property
    def paused_ms(self) -> float:
        """The part of the decoding time in which it was set aside or suspended."""
        return (self.set_aside_ms or 0) + (self.suspended_ms or 0)

    @property
    def shared_decode_ms(self) -> float:
        return sum(round_.pauses.shared_ns for round_ in self.rounds) / NS_PER_MS

    @property
    def total_ms(self) -> float | None:
        if (first_ms := self.first.total_ms) is None:
            return None
        return first_ms + sum(round_.output_ms for round_ in self.rounds[1:])

    @property
    def tokens_per_second(self) -> float | None:
        if not (decode_ms := self.decode_ms):
            return None
        return sum(round_.timed_tokens for round_ in self.timed_rounds) * 1000 / decode_ms

    @property
    def unpaused_tokens_per_second(self) -> float | None:
        """The speed over the gaps without a pause. A remote server does not pause with us."""
        rounds = self.timed_rounds
        tokens = sum(r.timed_tokens - r.pauses.paused_tokens for r in rounds)
        took_ms = sum(r.output_ms - r.pauses.paused_gaps_ns / NS_PER_MS for r in rounds)
        return tokens * 1000 / took_ms if tokens and took_ms > 0 and not self.server else None

    @property
    def reasoning_ms(self) -> float | None:
        """The part of decoding that was reasoning, up to its closing tag."""
        has_begun = self.split.has_reasoning and self.emissions
        return self._reasoning_ns / NS_PER_MS if has_begun else None

    @property
    def first_answer_ms(self) -> float | None:
        """Unlike `total_ms`, it holds any tools and later rounds' waits that came before."""
        answer = self._answered_at if self.split.has_reasoning else None
        return answer.at_ns / NS_PER_MS if answer else None

    @property
    def model(self) -> Model | None:
        """The one that took up its latest round."""
        return next((r.started.model for r in reversed(self.rounds) if r.started), None)

    @property
    def context_tokens(self) -> int | None:
        """How much of the context the reply fills."""
        for round_ in reversed(self.rounds):
            if round_.prompt_tokens and round_.tokens is not None:
                return round_.prompt_tokens + round_.tokens
        return None


def interruption(timeline: Timeline) -> Finished:
    """The end of a reply that was cut off unseen. All that is known is its last event."""
    return Finished(timeline.last_ns, "interrupted", "The server stopped while writing this reply.")
