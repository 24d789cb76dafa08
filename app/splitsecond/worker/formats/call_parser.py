"""The tool call parser, which turns the text of a round's calls into names and JSON, as it comes.

A grammar has already held the text to its format. Each generator here reads one thing, and yields
whenever it needs more text.
"""

import json
import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic_core import from_json

from splitsecond.protocol.events import CallPart
from splitsecond.protocol.request import Tool
from splitsecond.worker.formats.call_format import CallFormat, TaggedArguments
from splitsecond.worker.formats.markup import (
    ANY_KEY,
    any_of,
    escaped,
    filled,
    leading_space,
    regex_of,
    trailing_space,
)
from splitsecond.worker.formats.parameters import (
    alternatives_of,
    constants_of,
    members_of,
    type_of,
    types_of,
)

T = TypeVar("T")
Reader = Generator[None, None, T]

_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_PUNCTUATION = {",": ", ", ":": ": "}
_SCALAR = re.compile(r"[\w.+-]+(?=[^\w.+-])")
_BARE_KEY = re.compile(f"({ANY_KEY}):")
_SPACE = re.compile(r"\s*(?=\S)")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class ToolCallParser:
    def __init__(self, call_format: CallFormat, tools: Sequence[Tool]) -> None:
        self.named_calls = 0
        self.complete_calls = 0
        self._format = call_format
        self._tools = {tool.name: tool for tool in tools}
        self._unread = ""
        self._name = ""
        self._arguments: list[str] = []
        self._parts: list[CallPart] = []
        self._reader = self._calls()

    def add(self, text: str) -> tuple[CallPart, ...]:
        """Return what the text adds to the calls. That is one empty part if it is all markup."""
        self._unread += text
        next(self._reader)
        self._end_part()
        parts, self._parts = self._parts, []
        return tuple(parts) or (CallPart(index=max(0, self.named_calls - 1)),)

    def _end_part(self) -> None:
        if self._name or self._arguments:
            self._parts.append(CallPart(self._name, "".join(self._arguments), self.named_calls - 1))
        self._name, self._arguments = "", []

    def _write(self, text: str) -> None:
        if text:
            self._arguments.append(text)

    def _calls(self) -> Reader[None]:
        heads, later_heads = self._heads(self._format.first), self._heads(self._format.next)
        while True:
            head = yield from self._take(*heads)
            self._end_part()
            self._name = head[1]
            self.named_calls += 1
            heads = later_heads
            if tagged := self._format.tagged:
                yield from self._tagged(tagged, self._tools[head[1]].parameters, heads)
            else:
                yield from self._value()
            self.complete_calls += 1

    def _heads(self, spellings: Iterable[str]) -> list[re.Pattern[str]]:
        # One name may begin with another, so the character after it must have come.
        name = rf"({any_of(self._tools)})(?=[^\w.-])"
        return [_pattern(text, name=name) for text in spellings]

    def _tagged(
        self, tagged: TaggedArguments, schema: dict[str, Any], heads: list[re.Pattern[str]]
    ) -> Reader[None]:
        members = members_of(schema, schema)
        unlisted = [] if members.others is False else [ANY_KEY]
        key = "|".join(
            [*map(escaped, sorted(members.properties, key=len, reverse=True)), *unlisted]
        )
        ends = [*heads, *map(_pattern, self._format.last)]
        gap, comma = tagged.opening, ""
        self._write("{")
        while True:
            befores = (tagged.before, *tagged.before_types.values())
            starts = [_pattern(b, gap, key=f"({key})") for b in befores]
            start = yield from self._see(*ends, *starts)
            if start.re in ends:
                break
            self._unread = self._unread[start.end() :]
            self._write(f"{comma}{json.dumps(start[1], ensure_ascii=False)}: ")
            given = members.properties.get(start[1], members.others)
            types = types_of(given, schema)
            if tagged.before_types:
                types = ["string"] if start.re == starts[0] else []
            after = filled(tagged.after, key=start[1])
            if tagged.has_raw_strings and "string" in types:
                yield from self._raw_value(tagged, after, types, alternatives_of(given, schema))
            else:
                yield from self._value()
                yield from self._take(_pattern(after))
            gap, comma = tagged.separator, ", "
        self._write("}")

    def _raw_value(
        self, tagged: TaggedArguments, after: str, types: list[str], choices: list[dict[str, Any]]
    ) -> Reader[None]:
        yield from self._take(re.compile(escaped(trailing_space(tagged.before))))
        if types == ["string"] and not tagged.wrapper:
            yield from self._raw_string(after)
            return
        # Only the whole text can show which type it has.
        end = f"(?:{escaped(leading_space(after))})?{escaped(after.strip())}"
        while after.strip() not in self._unread:
            yield
        text = (yield from self._take(re.compile(f"(.*?){end}", re.DOTALL)))[1]
        if tagged.wrapper and text.startswith(tagged.wrapper[0]):
            text = text.removeprefix(tagged.wrapper[0]).removesuffix(tagged.wrapper[1])
        is_listed = any(text in constants_of(choice) for choice in choices)
        self._write(json.dumps(text if is_listed else _typed(text, types), ensure_ascii=False))

    def _value(self) -> Reader[None]:
        notation = self._format.notation
        brackets: list[str] = []
        awaits_key = False
        while True:
            yield from self._take(_SPACE)
            start = self._unread[0]
            if start in "{[,:]}":
                self._unread = self._unread[1:]
                self._write(_PUNCTUATION.get(start, start))
                if start in "{[":
                    brackets.append(start)
                elif start in "]}":
                    brackets = brackets[:-1]
            elif awaits_key and not notation.includes_json and start != notation.quotes[0][0]:
                key = (yield from self._take(_BARE_KEY))[1]
                self._write(f"{json.dumps(key, ensure_ascii=False)}: ")
            else:
                yield from self._scalar()
            if not brackets:
                return
            awaits_key = start in "{," and brackets[-1] == "{"

    def _scalar(self) -> Reader[None]:
        notation = self._format.notation
        quote = re.compile(any_of(notation.quotes))
        start = yield from self._take(quote, _SCALAR)
        if start.re is _SCALAR:
            self._write(_CONSTANTS.get(start[0], start[0]))
        elif notation.includes_json:
            yield from self._escaped_string(start[0])
        else:
            yield from self._raw_string(start[0])

    def _escaped_string(self, quote: str) -> Reader[None]:
        text = re.compile(rf"[^\\{quote}]+|{quote}")
        self._write('"')
        while (part := (yield from self._take(text, _ESCAPE)))[0] != quote:
            if part.re is text:
                self._write(_in_json(part[0]))
            else:
                self._write("'" if part[1] == "'" else part[0])
        self._write('"')

    def _raw_string(self, end: str) -> Reader[None]:
        """Read text up to `end`, whose leading white space is optional and no part of the text."""
        ends = (end, end.lstrip())
        self._write('"')
        while ends[1] not in self._unread:
            cuts = range(max(0, len(self._unread) - len(end)), len(self._unread) + 1)
            cut = next(n for n in cuts if any(each.startswith(self._unread[n:]) for each in ends))
            self._write(_in_json(self._unread[:cut]))
            self._unread = self._unread[cut:]
            yield
        text, _, self._unread = self._unread.partition(ends[1])
        self._write(_in_json(text.removesuffix(leading_space(end))) + '"')

    def _see(self, *patterns: re.Pattern[str]) -> Reader[re.Match[str]]:
        """Wait until the unread text starts with one of the patterns."""
        while True:
            for pattern in patterns:
                if match := pattern.match(self._unread):
                    return match
            yield

    def _take(self, *patterns: re.Pattern[str]) -> Reader[re.Match[str]]:
        match = yield from self._see(*patterns)
        self._unread = self._unread[match.end() :]
        return match


def _pattern(markup: str, gap: str = "", **slots: str) -> re.Pattern[str]:
    start = rf"\s*{escaped(gap.strip())}\s*" if gap.strip() else r"\s*"
    return re.compile(start + regex_of(markup, is_exact=False, **slots))


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _typed(text: str, types: list[str]) -> Any:
    """Return the value that a text spells, if it may have that type, or else the text itself."""
    with suppress(ValueError):
        value = from_json(_CONSTANTS.get(text.strip(), text), allow_inf_nan=False)
        kind = type_of(value)
        if kind != "string" and (kind in types or (kind == "integer" and "number" in types)):
            json.dumps(value, allow_nan=False)  # A huge number is read as infinity.
            return value
    return text
