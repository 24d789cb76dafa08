"""Triggers, which are the texts that show that a reply has begun a call."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from splitsecond.worker.formats.call_format import CallFormat
from splitsecond.worker.formats.markup import NAME, before_slots
from splitsecond.worker.formats.reasoning_format import ReasoningFormat


class Triggers(NamedTuple):
    at_start: tuple[str, ...] = ()
    in_answer: tuple[str, ...] = ()
    in_reasoning: tuple[str, ...] = ()


def triggers_of(calls: CallFormat, reasoning: ReasoningFormat, names: Sequence[str]) -> Triggers:
    """Prefer a call's first tag, so that the grammar takes over before the tool's name."""
    others = (reasoning.opening, *reasoning.answer_starts, reasoning.answer_end)
    anywhere: list[str] = []
    at_start: list[str] = []
    for head in calls.first:
        start = before_slots(head)
        named = [_through_name(head, name) for name in names]
        if not start.strip() or re.match(r"\[?\s*\{", start):
            at_start += named  # Later in an answer, this could be any word, or any JSON.
        elif tag := _distinct_tag(start, others):
            anywhere.append(tag)
        elif reasoning.answer_starts:  # A header comes only at the start of a message.
            at_start += named if any(other.startswith(start) for other in others) else [start]
        else:
            anywhere += named
    # Some models call without closing their reasoning. Those that call in JSON draft calls there.
    usual = calls.first[0]
    may_interrupt = anywhere and (calls.tagged or '"' not in usual)
    in_reasoning = [_through_name(usual, name) for name in names if may_interrupt]
    return Triggers((*anywhere, *at_start), tuple(anywhere), tuple(in_reasoning))


def _distinct_tag(markup: str, others: Sequence[str]) -> str:
    """Return the shortest start that ends with a tag, and that begins none of the others."""
    starts = (markup[: end.end()] for end in re.finditer(r"\w[^\w\s]*?[>\]]", markup))
    return next((start for start in starts if not any(o.startswith(start) for o in others)), "")


def _through_name(head: str, name: str) -> str:
    before, _, after = head.partition(NAME)
    return before_slots(before + name + after[:1])
