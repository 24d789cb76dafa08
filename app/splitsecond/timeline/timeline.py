"""A whole reply as of some event: one round, and another after each tool result or Continue.

Its clock starts at 0 with the first round, and does not run between an end and a Continue.
"""

from collections.abc import Iterable
from itertools import accumulate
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
from splitsecond.timeline.reasoning import CLOSING, ReasoningSplit
from splitsecond.timeline.round import FINAL_STATES, Round, RoundState
from splitsecond.timeline.tool_use import ToolUse
from splitsecond.timeline.unopened_reasoning import ClosingFinder

STOPPED_TOOL = "This call was stopped while it ran. It may have done some of its work."


class ToolExchange(NamedTuple):
    """A tool call that was answered or had begun to run, and the text that came before it."""

    text: str
    answer: str  # This is the text without its reasoning.
    call: ToolCall
    result: str
    round: Round


class _Piece(NamedTuple):
    text: str
    answering_ns: int = 0  # This is the gap before it, unless that has been counted as reasoning.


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
        self._part: list[_Piece] = []  # It holds the text since the last tool result.
        self._closing_finder: ClosingFinder | None = None
        self._first_answer: Emission | None = None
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
        # A server that has once marked the start of reasoning would do so again.
        marks_reasoning = self.split.has_reasoning and not self.split.reclassified_parts
        may_be_open = started.may_open_reasoning and not marks_reasoning
        self._closing_finder = ClosingFinder() if may_be_open else None
        if self.branched_text and not self.exchanges:
            self._add_piece(_Piece(self.branched_text))

    def _end_part(self, result: str) -> None:
        if call := self.current.call:
            answer = self.split.end_part()
            self.exchanges.append(ToolExchange(self.open_text, answer, call, result, self.current))
            self._part = []

    def _add_text(self, emission: Emission) -> None:
        gap_ns = 0
        if emission.call:
            if self.current not in self.calling_rounds:
                self.calling_rounds.append(self.current)
        elif self.current.emissions:
            gap_ns = emission.at_ns - self.current.emissions[-1].at_ns
        if self.split.may_be_reasoning:
            self._reasoning_ns += gap_ns
            gap_ns = 0
        self.emissions.append(emission)
        self._add_piece(_Piece(emission.text, gap_ns), is_before_call=bool(emission.call))
        if self._first_answer is None and self.split.answer:
            self._first_answer = emission

    def _add_piece(self, piece: _Piece, *, is_before_call: bool = False) -> None:
        self._part.append(piece)
        self.split.add(piece.text)
        if not self._closing_finder or self.split.part_has_block:
            return
        if texts := self._closing_finder.add(piece.text, is_before_call=is_before_call):
            self._reclassify(*texts)

    def _reclassify(self, reasoning: str, rest: str) -> None:
        """Count the start of the part as reasoning, though it was taken for the answer."""
        self.split.reclassify(reasoning, rest)
        starts = accumulate((len(piece.text) for piece in self._part), initial=0)
        for start, piece in zip(starts, self._part, strict=False):
            if start < len(reasoning) + len(CLOSING):
                self._reasoning_ns += piece.answering_ns
        if not self.split.part_start:
            self._first_answer = None

    @property
    def first(self) -> Round:
        return self.rounds[0]

    @property
    def current(self) -> Round:
        return self.rounds[-1]

    @property
    def state(self) -> RoundState:
        """Return the current round's state, or "queued" while a tool call is being handled."""
        if use := self.current.use:
            return FINAL_STATES[use.finished.finish] if use.finished else "queued"
        return self.current.state

    @property
    def finished(self) -> Finished | None:
        return (self.current.use or self.current).finished

    @property
    def is_waiting(self) -> bool:
        """Return whether a first token or a running tool is awaited, which the page times."""
        round_ = self.current
        return round_.use.is_running if round_.use else round_.is_waiting

    @property
    def uses(self) -> list[ToolUse]:
        return [round_.use for round_ in self.calling_rounds if round_.use]

    @property
    def continuations(self) -> int:
        """Return the number of rounds that the user started with Continue."""
        return sum(1 for round_ in self.rounds[:-1] if (round_.use or round_).finished)

    @property
    def tools_ms(self) -> float | None:
        """Return the time that tools ran, or None if none ran or any one's time is unknown."""
        times = [use.tool_ms for use in self.uses if use.started]
        return sum(filter(None, times)) if times and None not in times else None

    @property
    def later_waits_ms(self) -> float | None:
        """Return the sum of the times to first token of all rounds but the first."""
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
        """Return the text since the last tool result, which a further round would continue."""
        return "".join(piece.text for piece in self._part)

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
        """Return whether a remote server's emissions may hold more than one token each."""
        return any(r.forwarded and r.tokens != len(r.emissions) for r in self.rounds)

    @property
    def server(self) -> str | None:
        """Return the remote server that made the reply, whose times are then arrival times."""
        return next((r.forwarded.server for r in self.rounds if r.forwarded), None)

    @property
    def ttft_ms(self) -> float | None:
        return self.first.ttft_ms

    @property
    def timed_rounds(self) -> list[Round]:
        """Return the rounds whose decoding time is known. Only they count towards the speed."""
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
        """Return the part of the decoding time in which the reply was preempted or suspended."""
        return (self.set_aside_ms or 0) + (self.suspended_ms or 0)

    @property
    def shared_decode_ms(self) -> float:
        return sum(round_.pauses.shared_ns for round_ in self.rounds) / NS_PER_MS

    @property
    def total_ms(self) -> float | None:
        """Return the first round's total plus later rounds' tN - t1, without tools or waits."""
        first_ms = self.first.total_ms
        if first_ms is None:
            return None
        return first_ms + sum(round_.output_ms for round_ in self.rounds[1:])

    @property
    def tokens_per_second(self) -> float | None:
        """Return the sum of n - k over the sum of tN - t1, both across the timed rounds."""
        if not (decode_ms := self.decode_ms):
            return None
        return sum(round_.timed_tokens for round_ in self.timed_rounds) * 1000 / decode_ms

    @property
    def unpaused_tokens_per_second(self) -> float | None:
        """Return the speed over gaps without a pause, or None if a remote server made them."""
        rounds = self.timed_rounds
        tokens = sum(r.timed_tokens - r.pauses.paused_tokens for r in rounds)
        took_ms = sum(r.output_ms - r.pauses.paused_gaps_ns / NS_PER_MS for r in rounds)
        # A remote server does not pause when this process does.
        return tokens * 1000 / took_ms if tokens and took_ms > 0 and not self.server else None

    @property
    def reasoning_ms(self) -> float | None:
        """Return the part of the decoding time that went to reasoning, up to its closing tag."""
        has_begun = self.split.has_reasoning and self.emissions
        return self._reasoning_ns / NS_PER_MS if has_begun else None

    @property
    def first_answer_ms(self) -> float | None:
        """Return t0 to the first text after reasoning, with any tools and waits before it."""
        answer = self._first_answer if self.split.has_reasoning else None
        return answer.at_ns / NS_PER_MS if answer else None

    @property
    def model(self) -> Model | None:
        """Return the model that started the latest round."""
        return next((r.started.model for r in reversed(self.rounds) if r.started), None)

    @property
    def context_tokens(self) -> int | None:
        """Return the prompt and output tokens of the latest round that has both counts."""
        for round_ in reversed(self.rounds):
            if round_.prompt_tokens and round_.tokens is not None:
                return round_.prompt_tokens + round_.tokens
        return None


def interruption(timeline: Timeline) -> Finished:
    """Return the end for a reply that a crash cut off, stamped with its last event's time."""
    return Finished(timeline.last_ns, "interrupted", "The server stopped while writing this reply.")
