"""The Lark grammar of a round's tool calls, made from the description of their format."""

from collections.abc import Iterable, Mapping
from typing import Any

from splitsecond.worker.formats.call_format import CallFormat, TaggedArguments
from splitsecond.worker.formats.markup import (
    KEY,
    SPACE,
    escaped,
    leading_space,
    regex_of,
    trailing_space,
)
from splitsecond.worker.formats.parameters import members_of, types_of
from splitsecond.worker.structured.schemas import Schema
from splitsecond.worker.structured.value_rules import ValueRules, literal


class CallRules:
    def __init__(self, call_format: CallFormat, *, is_exact: bool) -> None:
        """With `is_exact`, white space is the template's, so the next prompt repeats the tokens."""
        self._format = call_format
        self._is_exact = is_exact
        self._rules = ValueRules(call_format.notation, is_exact=is_exact)

    def lark(self, schemas: Mapping[str, Schema]) -> str:
        call_format, rules = self._format, self._rules
        arguments = {name: self._arguments(schema) for name, schema in schemas.items()}

        def calls(heads: Iterable[str]) -> str:
            return rules.rule(*(f"{self._any(heads, n)} {rule}" for n, rule in arguments.items()))

        later = f"{calls(call_format.next)}*" if call_format.next else ""
        last = self._any(call_format.last) if any(call_format.last) else ""
        start = f"start: {calls(call_format.first)} {later} {last}"
        return "\n".join([start, *rules.lines])

    def _any(self, spellings: Iterable[str], name: str = "") -> str:
        end = SPACE if name and not self._is_exact else ""
        regexes = (
            regex_of(text, is_exact=self._is_exact, name=escaped(name)) for text in spellings
        )
        return self._rules.terminal(f"/({'|'.join(regexes)}){end}/")

    def _arguments(self, schema: Schema) -> str:
        rules = self._rules
        rules.root = schema
        if not (tagged := self._format.tagged):
            return rules.value(schema)

        def pair(key: str, value: Any) -> tuple[str, str]:
            gaps = dict.fromkeys((tagged.opening, tagged.separator))
            pairs = [self._pair(tagged, gap, key, value) for gap in gaps]
            return pairs[0], pairs[-1]

        return rules.members(members_of(schema, schema), pair)

    def _pair(self, tagged: TaggedArguments, gap: str, key: str, schema: Any) -> str:
        rules = self._rules
        types = types_of(schema, rules.root)
        choices = []
        if tagged.has_raw_strings and "string" in types:
            types.remove("string")
            before = self._with_key((gap + tagged.before).rstrip(), key)
            before = rules.terminal(before, literal(trailing_space(tagged.before)))
            choices.append(f"{before} {self._raw_string(tagged, key, schema)}")
        if types:
            labels = sorted({tagged.before_types.get(kind, tagged.before) for kind in types})
            befores = " | ".join(self._with_key(gap + label, key) for label in labels)
            before = rules.terminal(f"({befores})", "//" if self._is_exact else f"/{SPACE}/")
            after = rules.terminal(self._with_key(tagged.after, key)) if tagged.after else ""
            value = rules.value(schema)
            choices.append(f"{before} {value} {after}")
        return rules.rule(*choices)

    def _raw_string(self, tagged: TaggedArguments, key: str, schema: Any) -> str:
        end = f" {key} ".join(map(literal, tagged.after.strip().split(KEY)))
        # A wrapper is taken for part of the text, so it has room only in a string that is free.
        return self._rules.raw_string(schema, end, leading_space(tagged.after))

    def _with_key(self, markup: str, key: str) -> str:
        regex = regex_of(markup, is_exact=self._is_exact, key=KEY)
        parts = (f"/{part}/" if part else '""' for part in regex.split(f"(?:{KEY})"))
        return f" {key} ".join(parts)
