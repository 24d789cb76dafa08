"""The split of a reply's streamed text into reasoning and answer, however it is chunked.

Reasoning is a <think> block at the start of a part, which the model or the template opened. A new
part begins after each tool's result. Anywhere else, the tag is only text.
"""

from typing import Literal

OPENING, CLOSING = "<think>", "</think>"


def with_opening(text: str) -> str:
    """Put back the tag that a template wrote, so that any model can tell that this is reasoning."""
    return text if text.lstrip().startswith(OPENING) else OPENING + text


class ReasoningSplit:
    def __init__(self, *, is_open: bool = False) -> None:
        self.reasoning: list[str] = []
        self.answer: list[str] = []
        self.has_reasoning = self.part_has_block = is_open
        self._stage: Literal["start", "reasoning", "closed", "answer"] = "start"
        self._held = ""
        self.part_start = 0  # The current part begins at this index of `answer`.
        self._reasoning_start = 0  # It begins at this index of `reasoning`.
        self.reclassified_parts = 0  # Each one took back pieces of `answer`.

    def open(self) -> None:
        """Mark the current part as starting inside a reasoning block."""
        self.has_reasoning = self.part_has_block = True

    def reclassify(self, reasoning: str, rest: str) -> None:
        """Split the current part again, as a closing tag has shown that it began with reasoning."""
        del self.answer[self.part_start :]
        self.open()
        self.reclassified_parts += 1
        self.reasoning.append(reasoning)
        self._stage, self._held = "closed", ""
        self.add(rest)

    def end_part(self) -> str:
        """End the current part and return its answer. The next text starts a new paragraph."""
        answer = self.last_answer.strip()
        if self._held.strip():
            (self.reasoning if self.is_reasoning else self.answer).append(self._held)
        self.reasoning += ["\n\n"] if self.part_has_block else []
        self.answer += ["\n\n"] if answer else []
        self._stage, self._held = "start", ""
        self.part_has_block = False
        self.part_start = len(self.answer)
        self._reasoning_start = len(self.reasoning)
        return answer

    @property
    def last_reasoning(self) -> str:
        held = self._held if self.is_reasoning else ""
        return "".join(self.reasoning[self._reasoning_start :]) + held

    @property
    def last_answer(self) -> str:
        is_held = self._stage == "start" and not self.part_has_block
        return "".join(self.answer[self.part_start :]) + (self._held if is_held else "")

    @property
    def is_reasoning(self) -> bool:
        return self.part_has_block and self.may_be_reasoning

    @property
    def may_be_reasoning(self) -> bool:
        """Return whether the text is reasoning, or could still be the start of an opening tag."""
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
        if self._stage == "closed" and self._held.strip():
            self.answer.append(self._held.lstrip())
            self._stage, self._held = "answer", ""

    def whole(self) -> tuple[str, str]:
        """Return an ended reply's reasoning and answer, with any text held as a possible tag."""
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
        elif self.part_has_block:
            self._stage = "reasoning"
        else:
            self.answer.append(self._held)
            self._stage, self._held = "answer", ""

    def _look_for_closing(self) -> None:
        reasoning, closing, self._held = self._held.partition(CLOSING)
        start = reasoning.rfind("<")
        if closing:
            self._stage = "closed"
        elif start >= 0 and CLOSING.startswith(reasoning[start:]):
            reasoning, self._held = reasoning[:start], reasoning[start:]
        if reasoning:
            self.reasoning.append(reasoning)
