"""A reply's text as reasoning and answer, and the time and tokens that went to the reasoning.

A part is the text between two tool results. Each part may begin with a block of reasoning.
"""

from itertools import accumulate
from typing import NamedTuple

from splitsecond.protocol.events import Emission, Started
from splitsecond.timeline.reasoning import CLOSING, ReasoningSplit, with_opening
from splitsecond.timeline.unopened_reasoning import ClosingFinder


class TextPiece(NamedTuple):
    text: str
    tokens: int | None = 0
    gap_ns: int = 0  # This is the time since the round's previous emission.
    paused_ns: int = 0  # The reply was preempted or suspended for this much of the gap.
    call_characters: int = 0  # Its tokens also made this much of a tool call.


class ReplyText:
    def __init__(self) -> None:
        self.split = ReasoningSplit()
        self.first_answer: Emission | None = None
        self.reasoning_ns = 0
        self.paused_reasoning_ns = 0
        self.reasoning_tokens: int | None = 0
        self.tokens_are_estimated = False  # An emission held the reasoning's end, and more.
        self.part: list[TextPiece] = []
        self._timed = 0  # This many of the part's pieces are in the reasoning's time.
        self._counted = 0  # This many are in its tokens.
        self._closing_finder: ClosingFinder | None = None

    @property
    def open_text(self) -> str:
        text = "".join(piece.text for piece in self.part)
        return with_opening(text) if text and self.split.part_has_block else text

    def begin_part(self, started: Started, prefix: str) -> None:
        """Begin a part, whose first text is `prefix` if the model was given one."""
        if started.opens_reasoning:
            self.split.open()
        # A server that has once marked the start of reasoning would do so again.
        marks_reasoning = self.split.has_reasoning and not self.split.reclassified_parts
        may_be_open = started.may_open_reasoning and not marks_reasoning
        self._closing_finder = ClosingFinder() if may_be_open else None
        if prefix:
            self._add_piece(TextPiece(prefix), is_before_call=False)

    def end_part(self) -> tuple[str, str]:
        """End the current part, and return its reasoning and its answer."""
        reasoning = self.split.last_reasoning.strip()
        self.part = []
        self._timed = self._counted = 0
        return reasoning, self.split.end_part()

    def add(self, emission: Emission, gap_ns: int, paused_ns: int) -> None:
        if emission.call:
            called = sum(len(part.name + part.arguments) for part in emission.calls)
            # Markup has no text, but it took a token.
            piece = TextPiece(emission.text, emission.tokens, call_characters=called or 1)
        else:
            piece = TextPiece(emission.text, emission.tokens, gap_ns, paused_ns)
        self._add_piece(piece, is_before_call=bool(emission.call))
        if self.first_answer is None and self.split.answer:
            self.first_answer = emission

    def _add_piece(self, piece: TextPiece, *, is_before_call: bool) -> None:
        may_be_reasoning = self.split.may_be_reasoning
        self.part.append(piece)
        self.split.add(piece.text)
        if may_be_reasoning:
            self._time_up_to(len(self.part))
        if self.split.part_has_block:
            if may_be_reasoning:
                self._count_up_to(len(self.part), len(self.split.last_answer))
        elif self._closing_finder:
            texts = self._closing_finder.add(piece.text, is_before_call=is_before_call)
            if texts:
                self._reclassify(*texts)

    def _reclassify(self, reasoning: str, rest: str) -> None:
        """Count the start of the part as reasoning, though it was taken for the answer."""
        self.split.reclassify(reasoning, rest)
        length = len(reasoning) + len(CLOSING)
        ends = accumulate(len(piece.text) for piece in self.part)
        pieces, end = next((n, end) for n, end in enumerate(ends, 1) if end >= length)
        self._time_up_to(pieces)
        self._count_up_to(pieces, len(rest[: end - length].lstrip()))
        if not self.split.part_start:
            self.first_answer = None

    def _time_up_to(self, pieces: int) -> None:
        for piece in self.part[self._timed : pieces]:
            self.reasoning_ns += piece.gap_ns
            self.paused_reasoning_ns += piece.paused_ns
        self._timed = pieces

    def _count_up_to(self, pieces: int, answer_characters: int) -> None:
        """Count the pieces as reasoning. The last may end with some of the answer."""
        *whole, last = self.part[self._counted : pieces]
        self._counted = pieces
        for piece in whole:
            self._count(piece, 0)
        self._count(last, answer_characters)

    def _count(self, piece: TextPiece, answer_characters: int) -> None:
        reasoned = len(piece.text) - answer_characters
        others = answer_characters + piece.call_characters
        # A remote server's closing tag is put back here, so a lone token is what follows it.
        if piece.tokens == 0 or (others and (not reasoned or piece.tokens == 1)):
            return
        if piece.tokens is None or self.reasoning_tokens is None:
            self.reasoning_tokens = None
        elif others:
            # Events do not say where an emission's tokens meet, so they are shared by length.
            share = round(piece.tokens * reasoned / (reasoned + others))
            self.reasoning_tokens += min(max(1, share), piece.tokens - 1)
            self.tokens_are_estimated = True
        else:
            self.reasoning_tokens += piece.tokens
