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
    tags: list[str] = []
    bare: list[str] = []
    for head in calls.first:
        if tag := _distinct_start(before_slots(head), others):
            tags.append(tag)
        else:  # Only a tool's name tells this from an answer, and only at the answer's start.
            bare += (_through_name(head, name) for name in names)
    # Models with tagged arguments may call without closing their reasoning. They also mention tags.
    named = [_through_name(calls.first[0], name) for name in names if calls.tagged and tags]
    return Triggers((*tags, *bare), tuple(tags), tuple(named))


def _distinct_start(markup: str, others: Sequence[str]) -> str:
    if not markup.startswith(("<", "[", "]")) or markup.startswith("[{") or len(markup) < 3:
        return ""
    starts = (markup[: end.end()] for end in re.finditer(r"(?<=.)[>\]]|\Z", markup))
    return next((start for start in starts if not any(o.startswith(start) for o in others)), "")


def _through_name(head: str, name: str) -> str:
    before, _, after = head.partition(NAME)
    return before_slots(before + name + after[:1])
