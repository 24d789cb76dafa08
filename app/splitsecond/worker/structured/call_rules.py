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
from splitsecond.worker.formats.parameters import (
    alternatives_of,
    constants_of,
    members_of,
    types_of,
)
from splitsecond.worker.structured.schemas import Schema
from splitsecond.worker.structured.value_rules import ValueRules, literal

# llguidance would otherwise force the start that two tags share, and so split a special token.
_NO_FORCING = '%llguidance {"no_forcing": true}'


class CallRules:
    def __init__(self, call_format: CallFormat, *, is_forced: bool) -> None:
        self._format = call_format
        self._is_forced = is_forced
        # A trained model knows its own spacing. Another is held to that of the next prompt.
        self._is_exact = is_forced and not call_format.is_trained
        self._space = "" if self._is_exact else SPACE
        self._rules = ValueRules(call_format.notation, is_exact=self._is_exact)

    def lark(self, schemas: Mapping[str, Schema]) -> str:
        call_format, rules = self._format, self._rules
        arguments = {name: self._arguments(schema) for name, schema in schemas.items()}

        def calls(heads: Iterable[str], space: str) -> str:
            return rules.rule(
                *(f"{self._markup(heads, space, name)} {rule}" for name, rule in arguments.items())
            )

        # Beside a constraint, white space must not be enough to commit the reply to a call.
        spaces = {leading_space(head) for head in call_format.first}
        start = self._space if self._is_forced else f"({'|'.join(map(escaped, spaces))})"
        first = calls(call_format.first, start)
        later = f"{calls(call_format.next, self._space)}*" if call_format.next else ""
        last = self._markup(call_format.last, self._space) if any(call_format.last) else ""
        options = [] if self._is_exact else [_NO_FORCING]
        return "\n".join([*options, f"start: {first} {later} {last}", *rules.lines])

    def _markup(self, spellings: Iterable[str], space: str, name: str = "") -> str:
        regexes = (
            regex_of(text, is_exact=self._is_exact, name=escaped(name)) for text in spellings
        )
        # Tagged arguments begin with white space of their own.
        end = self._space if name and not self._format.tagged else ""
        return self._rules.terminal(f"/{space}({'|'.join(regexes)}){end}/")

    def _arguments(self, schema: Schema) -> str:
        rules = self._rules
        if not (tagged := self._format.tagged):
            return rules.arguments(schema)
        rules.root = schema

        def pair(key: str, value: Any) -> tuple[str, str]:
            gaps = dict.fromkeys((tagged.opening.strip(), tagged.separator.strip()))
            pairs = [self._pair(tagged, gap, key, value) for gap in gaps]
            return pairs[0], pairs[-1]

        return rules.members(members_of(schema, schema), pair)

    def _pair(self, tagged: TaggedArguments, gap: str, key: str, schema: Any) -> str:
        rules = self._rules
        types = types_of(schema, rules.root)
        after = rules.terminal(_with_key(tagged.after, key)) if tagged.after else ""

        def before(kinds: Iterable[str], space: str) -> str:
            labels = sorted({tagged.before_types.get(kind, tagged.before) for kind in kinds})
            befores = " | ".join(_with_key(label, key, gap) for label in labels)
            return rules.terminal(f"({befores})", space)

        if not (tagged.has_raw_strings and "string" in types):
            return f"{before(types, f'/{SPACE}/')} {rules.value(schema)} {after}"
        # Any further white space is part of the string.
        space = literal(trailing_space(tagged.before))
        end = f" {key} ".join(map(literal, tagged.after.strip().split(KEY)))
        text = rules.raw_string(schema, end, leading_space(tagged.after))
        choices = [f"{before(['string'], space)} {text}"]
        for choice in alternatives_of(schema, rules.root):
            if kinds := [kind for kind in types_of(choice, rules.root) if kind != "string"]:
                others = [each for each in constants_of(choice) if not isinstance(each, str)]
                value = rules.value(choice | ({"enum": others} if others else {"type": kinds}))
                choices.append(f"{before(kinds, space)} {value} {after}")
        return rules.rule(*choices)


def _with_key(markup: str, key: str, gap: str = "") -> str:
    """Return a terminal for markup, after any gap between arguments and any white space."""
    start = (SPACE + escaped(gap) if gap else "") + SPACE
    regex = start + regex_of(markup, is_exact=False, key=KEY)
    parts = (f"/{part}/" if part else '""' for part in regex.split(f"(?:{KEY})"))
    return f" {key} ".join(parts)
