"""Deriving the markup of tool calls, by comparing what a template makes of probes.

A probe's names, keys and values are found again in the text, and what lies between them is markup.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from splitsecond.worker.formats.call_format import (
    JSON,
    PYTHON,
    CallFormat,
    Notation,
    TaggedArguments,
)
from splitsecond.worker.formats.markup import (
    ID,
    KEY,
    NAME,
    NUMBER,
    before_slots,
    common_end,
    common_start,
    trailing_space,
    units,
)
from splitsecond.worker.formats.parameters import type_of
from splitsecond.worker.formats.probes import (
    ANSWER,
    ARGUMENTS,
    IDS,
    KEYS,
    NAMES,
    REASONING,
    VALUES,
    reply,
)
from splitsecond.worker.formats.reasoning_analysis import ReasoningAnalysis
from splitsecond.worker.formats.spellings import with_other_spellings

_JSON_ARGUMENTS = re.compile(
    r"\s*".join(map(re.escape, units(json.dumps(ARGUMENTS).replace(" ", ""))))
)
_TAGGED_ARGUMENTS = re.compile(f"{KEY}(.*?){VALUES[0]}(.*?){VALUES[1]}", re.DOTALL)
_NUMBER = 12345
_SAMPLES = (1, 0.5, True, None, [1], {"a": 1})
_AWKWARD = "probe\n<text"


class CallAnalysis:
    def __init__(self, rendered: Callable[..., str], reasoning: ReasoningAnalysis) -> None:
        self._rendered = rendered
        self._reasoning = reasoning

    def calls(self, *arguments: Mapping[str, Any]) -> str:
        """Return the text of calls as a model would write it, after any reasoning."""
        text = self._rendered(reply("", *arguments, reasoning=REASONING))
        reasoning = self._reasoning
        closing = reasoning.format.closing.strip()
        if REASONING in text:
            text = text.partition(REASONING)[2].lstrip().removeprefix(closing)
        else:
            text = text.removeprefix(common_start(text, reasoning.header))
            text = text.removeprefix("".join(units(reasoning.prompt)[-1:]))
        # The template may write an empty block of reasoning, or an empty answer.
        if closing in text.partition(NAMES[0])[0]:
            text = text.partition(closing)[2]
        text = text.rstrip()
        text = text.removesuffix(common_end(text, reasoning.turn_end.rstrip()))
        return text.rstrip() if reasoning.format.answer_starts else text.strip()

    def format(self) -> CallFormat | None:
        one, three = self.calls(ARGUMENTS), self.calls(*[ARGUMENTS] * 3)
        if NAMES[0] not in one:
            return None
        if found := _JSON_ARGUMENTS.search(one):
            [first, last], parts = one.split(found[0], 1), three.split(found[0])
            call_format = CallFormat((), (), (), JSON)
        elif tagged := self._tagged(one):
            call_format, arguments = tagged
            [first, last], parts = (
                _with_keys(one).split(arguments, 1),
                _with_keys(three).split(arguments),
            )
        else:
            return None
        markup = [_with_slots(first, NAMES[0]), _with_slots(last)]
        if len(parts) == 4:
            second, third = _with_slots(parts[1], NAMES[1]), _with_slots(parts[2], NAMES[2])
            markup.append(second)
            if second != third:  # The calls are numbered.
                markup = [re.sub(r"(?<![^\W_])\d+\b", NUMBER, text) for text in markup]
        first, last, *others = markup
        if NAME not in first or not all(NAME in text for text in others):
            return None
        return with_other_spellings(
            replace(call_format, first=(first,), next=(*others,), last=(last,))
        )

    def separator(self, call_format: CallFormat) -> str:
        """Return the markup between an answer and a call that follows it."""
        after = self._rendered(reply(ANSWER, ARGUMENTS)).partition(ANSWER)[2]
        head = before_slots(call_format.first[0]).strip()
        before, found, _ = after.partition(head or NAMES[0])
        return before.strip() if found else ""

    def _tagged(self, text: str) -> tuple[CallFormat, str] | None:
        """Return a format with only its arguments filled in, and the text of the probe's."""
        text = _with_keys(text)
        if not (found := _TAGGED_ARGUMENTS.search(text)):
            return None
        head, tail = text[: found.start()], text[found.end() :]
        after_key, between = found[1], found[2].removesuffix(KEY + found[1])
        after = common_start(between, tail).rstrip()
        before_key = common_end(head, between.removeprefix(after)).lstrip()
        separator = between.removeprefix(after).removesuffix(before_key)
        opening = trailing_space(head.removesuffix(before_key))
        before = before_key + KEY + after_key
        arguments = opening + before_key + found[0] + after

        numeric = self._after_key(_NUMBER).partition(str(_NUMBER))[0]
        quote = after_key.removeprefix(numeric)
        if quote and after_key.startswith(numeric) and after.startswith(quote):
            tagged = TaggedArguments(
                before.removesuffix(quote), after.removeprefix(quote), opening, separator
            )
            notation = PYTHON if quote in PYTHON.quotes else Notation((quote,))
            return CallFormat((), (), (), notation, tagged), arguments
        if not after.strip():
            return None
        tagged = TaggedArguments(before, after, opening, separator, has_raw_strings=True)
        if numeric != after_key:
            size = len(units(after_key))
            labels = {
                type_of(value): before_key + KEY + "".join(units(self._after_key(value))[:size])
                for value in _SAMPLES
            }
            tagged = replace(tagged, before_types=labels)
        awkward = self._after_key(_AWKWARD).removeprefix(after_key).partition(after)[0]
        start, _, end = awkward.partition(_AWKWARD)
        if start and end:
            tagged = replace(tagged, wrapper=(start, end))
        return CallFormat((), (), (), PYTHON, tagged), arguments

    def _after_key(self, value: Any) -> str:
        return _with_keys(self.calls({KEYS[0]: value})).partition(KEY)[2]


def _with_keys(text: str) -> str:
    return re.sub("|".join(KEYS), KEY, text)


def _with_slots(text: str, name: str = "") -> str:
    """Put slots in markup. The name of a call that has ended is as free as an id."""
    return re.sub("|".join(NAMES + IDS), lambda match: NAME if match[0] == name else ID, text)
