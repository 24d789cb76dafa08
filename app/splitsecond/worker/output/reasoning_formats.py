"""The ways in which models mark their reasoning. Pure."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from splitsecond.timeline.reasoning import CLOSING, OPENING


@dataclass(frozen=True)
class ReasoningFormat:
    opening: str
    closing: str
    markers: tuple[str, ...]  # the tokens that those two are written with
    direct: str = ""  # what precedes an answer without reasoning

    def is_open_after(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.opening.rstrip())

    def written(self, reply: str, as_text: Callable[[str], str], *, is_open: bool) -> str:
        """A reply as its model wrote it. `as_text` is applied to all but the tags."""
        if opened := re.match(rf"(\s*){OPENING}", reply):
            start, reply = opened[1] + self.opening, reply[opened.end() :]
        elif is_open:
            start = ""
        else:
            return reply and self.direct + as_text(reply)
        reasoning, closing, answer = reply.partition(CLOSING)
        return start + as_text(reasoning) + (closing and self.closing) + as_text(answer)


def _between(opening: str, closing: str, label: str = "") -> ReasoningFormat:
    return ReasoningFormat(opening + label, closing, (opening, closing))


THINK = _between(OPENING, CLOSING)
HARMONY = ReasoningFormat(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    ("<|channel|>", "<|message|>", "<|end|>", "<|start|>"),
    direct="<|channel|>final<|message|>",
)
_OTHERS = (
    HARMONY,  # gpt-oss
    _between("<|channel>", "<channel|>", "thought\n"),  # Gemma 4
    _between("[THINK]", "[/THINK]"),  # Mistral
    _between("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere
    _between("<seed:think>", "</seed:think>"),
)


def reasoning_format_of(template_source: str, special_tokens: Collection[str]) -> ReasoningFormat:
    for reasoning_format in _OTHERS:
        if reasoning_format.markers[0] in template_source and all(
            text in special_tokens for text in reasoning_format.markers
        ):
            return reasoning_format
    return THINK
