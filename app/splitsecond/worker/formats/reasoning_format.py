"""The markup around a model's reasoning and its answer. Replies are stored with <think> instead."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from splitsecond.timeline.reasoning import CLOSING, OPENING
from splitsecond.worker.formats.markup import leading_space, trailing_space, units

_OPENING_TAG = re.compile(r"<([\w|:]*think[\w|:]*)>\s*\Z")


@dataclass(frozen=True)
class ReasoningFormat:
    opening: str = OPENING
    closing: str = f"\n{CLOSING}\n\n"  # This has the white space that the template puts around it.
    # Where these are set, each part of a reply is a message with a header. The first is the usual.
    answer_starts: tuple[str, ...] = ()
    answer_end: str = ""  # This comes before the end of the turn.
    separator: str = ""  # This comes between an answer and a further part.
    padding: str = ""  # The template puts this white space after the opening.

    @property
    def answer_start(self) -> str:
        return self.answer_starts[0] if self.answer_starts else ""

    @property
    def markup(self) -> str:
        return "\n".join((self.opening, self.closing, *self.answer_starts, self.separator))

    @cached_property
    def foreign_tags(self) -> frozenset[str]:
        """Return the tags in the markup that a stored reply does not have."""
        tags = (unit for unit in units(self.markup) if unit[0] in "<[" and len(unit) > 1)
        return frozenset(tags) - {OPENING, CLOSING}

    def after(self, prompt: str) -> "ReasoningFormat":
        """Return the format of a reply to this prompt, which may end in a tag of its own choice."""
        tag = _OPENING_TAG.search(prompt[-100:])
        if not tag or self.is_open_after(prompt) or prompt.rstrip().endswith(self.closing.strip()):
            return self
        return ReasoningFormat(f"<{tag[1]}>", f"</{tag[1]}>")

    def is_open_after(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.opening)

    def padded(self, reply: str) -> str:
        """Put back the template's white space after reasoning, which a client has not kept."""
        if not reply.startswith(OPENING):
            return reply
        reasoning, closing, answer = reply.removeprefix(OPENING).partition(CLOSING)
        if not closing:
            return reply
        end = leading_space(self.closing) + CLOSING + trailing_space(self.closing)
        return OPENING + reasoning.rstrip() + end + answer.lstrip()

    def written(
        self, reply: str, as_text: Callable[[str], str], *, is_open: bool, precedes_call: bool
    ) -> str:
        """Return a reply's start in this format, with `as_text` applied to all but the tags."""
        start = ""
        if opened := re.match(rf"(\s*){OPENING}", reply):
            start = "" if is_open else opened[1] + self.opening
            reply = reply[opened.end() :]
            start += self.padding if start and reply[:1].strip() else ""
        if opened or is_open:
            reasoning, closing, reply = reply.partition(CLOSING)
            start += as_text(reasoning) + (closing and self.closing.strip())
        if not reply:
            return start
        return (
            start + self.answer_start + as_text(reply) + (self.separator if precedes_call else "")
        )


THINK = ReasoningFormat(padding="\n")

_HARMONY_END = "<|end|><|start|>assistant"
HARMONY = ReasoningFormat(
    "<|channel|>analysis<|message|>",
    _HARMONY_END,
    (
        "<|channel|>final<|message|>",
        "<|channel|>commentary<|message|>",
        "<|channel|>final json<|message|>",
        "<|channel|>final <|constrain|>json<|message|>",
    ),
    separator=_HARMONY_END,
)

# These are for templates that mention reasoning, but do not render it. A key is telltale text.
UNRENDERED = {
    "<|channel>": ReasoningFormat("<|channel>thought", "\n<channel|>", padding="\n"),
    "[THINK]": ReasoningFormat("[THINK]", "[/THINK]"),
    "<|inner_prefix|>": ReasoningFormat("<|inner_prefix|>", "<|inner_suffix|>"),
    "<|START_THINKING|>": ReasoningFormat("<|START_THINKING|>", "<|END_THINKING|>"),
    "<seed:think>": ReasoningFormat("<seed:think>", "</seed:think>"),
    "think>": THINK,
}
