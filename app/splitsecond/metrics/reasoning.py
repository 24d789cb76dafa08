"""Telling a reply's reasoning from its answer, however its text is cut into pieces.

Reasoning is a <think> block that the reply starts with, or that the template opened for it.
Anywhere else, the tag is only text.
"""

from typing import Literal

OPENING, CLOSING = "<think>", "</think>"


class ReasoningSplit:
    def __init__(self, *, is_open: bool = False) -> None:
        self.reasoning: list[str] = []
        self.answer: list[str] = []
        self.has_reasoning = is_open
        self._stage: Literal["start", "reasoning", "closed", "answer"] = "start"
        self._held = ""

    @property
    def is_reasoning(self) -> bool:
        return self.has_reasoning and self.may_be_reasoning

    @property
    def may_be_reasoning(self) -> bool:
        """Also while the text so far could be the start of the opening tag."""
        return self._stage in ("start", "reasoning")

    def add(self, text: str) -> None:
        if self._stage == "answer":
            self.answer.append(text)
            return
        self._held += text
        if self._stage == "start":
            self._look_for_opening()
        if self._stage == "reasoning":
            self._look_for_closing()
        if self._stage == "closed" and (answer := self._held.lstrip()):
            self._stage, self._held = "answer", ""
            self.answer.append(answer)

    def whole(self) -> tuple[str, str]:
        """Reasoning and answer of a reply that has ended, with what only looked like a tag."""
        reasoning, answer = "".join(self.reasoning), "".join(self.answer)
        if self.is_reasoning:
            return reasoning + self._held, answer
        return reasoning, self._held if self._stage == "start" else answer

    def _look_for_opening(self) -> None:
        start = self._held.lstrip()
        if start.startswith(OPENING):
            self.has_reasoning = True
            self._stage, self._held = "reasoning", start.removeprefix(OPENING)
        elif OPENING.startswith(start):
            return
        elif self.has_reasoning:
            self._stage = "reasoning"
        else:
            self.answer.append(self._held)
            self._stage, self._held = "answer", ""

    def _look_for_closing(self) -> None:
        reasoning, closing, self._held = self._held.partition(CLOSING)
        if closing:
            self._stage = "closed"
        elif (start := reasoning.rfind("<")) >= 0 and CLOSING.startswith(reasoning[start:]):
            reasoning, self._held = reasoning[:start], reasoning[start:]
        if reasoning:
            self.reasoning.append(reasoning)
