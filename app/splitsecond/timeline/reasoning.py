"""Telling a reply's reasoning from its answer, however its text is cut into pieces.

Reasoning is a <think> block that the reply starts with, or that the template opened for it.
It may do so again after each tool's answer. Anywhere else, the tag is only text.
"""

from typing import Literal

OPENING, CLOSING = "<think>", "</think>"


class ReasoningSplit:
    def __init__(self, *, is_open: bool = False) -> None:
        self.reasoning: list[str] = []
        self.answer: list[str] = []
        self.has_reasoning = self._has_block = is_open  # in any part, and in this one
        self._stage: Literal["start", "reasoning", "closed", "answer"] = "start"
        self._held = ""
        self.part_start = 0  # in `answer`, of the text since the last tool's result

    def open(self) -> None:
        """The template has, before this part's first text."""
        self.has_reasoning = self._has_block = True

    def end_part(self) -> str:
        """Gives its answer. What comes next starts a new paragraph."""
        answer = self.last_answer.strip()
        if self._held.strip():
            (self.reasoning if self.is_reasoning else self.answer).append(self._held)
        self.reasoning += ["\n\n"] if self._has_block else []
        self.answer += ["\n\n"] if answer else []
        self._stage, self._held, self._has_block = "start", "", False
        self.part_start = len(self.answer)
        return answer

    @property
    def last_answer(self) -> str:
        is_held = self._stage == "start" and not self._has_block
        return "".join(self.answer[self.part_start :]) + (self._held if is_held else "")

    @property
    def is_reasoning(self) -> bool:
        return self._has_block and self.may_be_reasoning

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
        return reasoning, answer + self._held if self._stage == "start" else answer

    def _look_for_opening(self) -> None:
        start = self._held.lstrip()
        if start.startswith(OPENING):
            self.open()
            self._stage, self._held = "reasoning", start.removeprefix(OPENING)
        elif OPENING.startswith(start):
            return
        elif self._has_block:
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
