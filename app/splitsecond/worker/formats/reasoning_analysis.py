"""Deriving the markup of reasoning and answers, by comparing what a template makes of probes."""

from collections.abc import Callable
from dataclasses import replace

from splitsecond.worker.formats import probes
from splitsecond.worker.formats.markup import common_start, leading_space, trailing_space, units
from splitsecond.worker.formats.probes import ANSWER, ARGUMENTS, REASONING, reply
from splitsecond.worker.formats.reasoning_format import (
    HARMONY,
    THINK,
    UNRENDERED,
    ReasoningFormat,
)


class ReasoningAnalysis:
    def __init__(self, rendered: Callable[..., str], source: str) -> None:
        """`rendered` gives the text after the question, for the messages that follow it."""
        self.prompt = rendered()
        self._answer = rendered(reply(ANSWER))
        self._reasoned_answer = rendered(reply(ANSWER, reasoning=REASONING))
        self._reasoned_call = rendered(reply("", ARGUMENTS, reasoning=REASONING))
        past, off = rendered(reply(ANSWER), probes.USER), rendered(**probes.THINKING_OFF)
        # A template may refuse one of these, or add to the user's message in it.
        alike = (
            text for text in (self._answer, past, off) if common_start(self.prompt, text).strip()
        )
        # This ends the user's turn and starts the model's.
        self.header = common_start(self.prompt, *alike)
        self.turn_end = self._answer.partition(ANSWER)[2]

        derived = self._derived()
        known = next((known for text, known in UNRENDERED.items() if text in source), None)
        self.renders_reasoning = derived is not None
        self.reasons = bool(derived or known)
        self.format = derived or self._with_answer_start(known or THINK)
        if HARMONY.opening in source:  # Its models write headers that the template never does.
            self.format = HARMONY
            self.reasons = True

    @property
    def _before_answer(self) -> str:
        return self._answer.removeprefix(self.header).partition(ANSWER)[0]

    def _with_answer_start(self, known: ReasoningFormat) -> ReasoningFormat:
        """Add an answer's header, if the model must write one that is not about reasoning."""
        start = self._before_answer
        is_own = self.prompt == self.header and ANSWER in self._answer and start.strip()
        if not is_own or known.opening in start or known.closing.strip() in start:
            return known
        return replace(known, answer_starts=(start,))

    def _derived(self) -> ReasoningFormat | None:
        shown = (text for text in (self._reasoned_answer, self._reasoned_call) if REASONING in text)
        before, _, after = next(shown, "").partition(REASONING)
        if ANSWER in after:
            closing, answer_start = self._split(after.partition(ANSWER)[0])
        else:  # The template shows reasoning only before a call.
            closing, answer_start = leading_space(after) + "".join(units(after.strip())[:1]), ""
        if not closing.strip():
            return None
        # If every turn has the opening, or only the generation prompt has, it follows no header.
        openings = (before[len(self.header) :], self.prompt[len(self.header) :])
        opening = next(filter(str.strip, openings), "".join(units(before.rstrip())[-1:]))
        if not opening.strip() or opening.isalpha():
            return None
        if answer_start.strip():
            return ReasoningFormat(
                opening.rstrip(), closing, (answer_start,), separator=closing.strip()
            )
        return ReasoningFormat(
            opening.strip(), closing + answer_start, padding=trailing_space(before)
        )

    def _split(self, between: str) -> tuple[str, str]:
        """Split the text between reasoning and answer into the end of one and the other's start."""
        start = self._before_answer
        tag = "".join(units(between.strip())[:1])
        if start.strip() and tag not in start and between.endswith(start):
            return between.removesuffix(start), start
        shared = common_start(between, self._reasoned_call.partition(REASONING)[2])
        closing = shared if shared.strip() else between
        return closing, between.removeprefix(closing)
