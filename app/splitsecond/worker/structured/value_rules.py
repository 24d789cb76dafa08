"""Lark rules for the values that a JSON Schema admits, in a model's own notation.

llguidance's rules for a schema know only JSON, and fix the order of an object's keys. So objects,
and the lists and choices that hold them, get rules here, and llguidance gets the rest.
"""

import json
import re
from collections.abc import Callable
from math import inf
from typing import Any

from splitsecond.errors import PlainError
from splitsecond.worker.formats.call_format import Notation
from splitsecond.worker.formats.markup import ANY_KEY, SPACE, any_of, escaped
from splitsecond.worker.formats.parameters import (
    Members,
    alternatives_of,
    constants_of,
    members_of,
    referent,
    type_of,
    types_of,
)
from splitsecond.worker.structured.schemas import STYLE, Schema, parts_of

MAX_COUNTED_KEYS = 64  # A rule's parameter has this many bits, one for each key that was written.

_OF_CONTAINERS = {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
_OF_NUMBERS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_UNDERSTOOD = {"type", "minLength", "maxLength", *_OF_CONTAINERS, *_OF_NUMBERS}
# Any other keyword is an annotation, or has been refused or left out by now.
_ASSERTIONS = {
    *_UNDERSTOOD,
    *("$ref", "allOf", "anyOf", "oneOf", "const", "enum", "format", "pattern", "prefixItems"),
    *("additionalItems", "patternProperties", "minProperties", "maxProperties"),
}
_ANYTHING = "/(?s:.*)/"
_PYTHON_SPELLINGS = {"true": "True", "false": "False", "null": "None"}

# Given a key's terminal and its value's schema, it returns a first pair and a later one.
Pair = Callable[[str, Any], tuple[str, str]]


class ValueRules:
    def __init__(self, notation: Notation, *, is_exact: bool) -> None:
        self.root: Schema = {}  # References point into this schema.
        self.lines: list[str] = []
        self._notation = notation
        self._names: dict[object, str] = {}
        self._edge = "" if is_exact else SPACE
        self._gap = " " if is_exact else SPACE

    def rule(self, *choices: str) -> str:
        return self._named("r", " | ".join(choices))

    def terminal(self, *parts: str) -> str:
        """Join regexes into one lexeme, within which llguidance can backtrack."""
        return self._named("T", " ".join(part for part in parts if part != "//"))

    def arguments(self, root: Schema) -> str:
        """Return a rule for a tool's arguments as one JSON object."""
        self.root = root
        parts = [part for _, part in parts_of(root)]
        # Only llguidance follows a reference to an anchor or an id.
        if all(referent(part["$ref"], root) is not None for part in parts if "$ref" in part):
            return self.value(root)
        return self._styled(root)

    def value(self, given: Any) -> str:
        schema = _without_annotations(given)
        notation = self._notation
        if notation.is_json and not re.search(r'"(properties|\$ref)"', json.dumps(schema)):
            return self._json(schema)
        if not isinstance(schema, dict):
            return self._json(schema)
        # Where llguidance's JSON cannot stand in, keywords beside these are not enforced.
        is_alone = len(schema) == 1 or not notation.includes_json
        if is_alone and "$ref" in schema:
            target = referent(schema["$ref"], self.root)
            return self._recursive((id(self.root), schema["$ref"]), target or {})
        if is_alone and "anyOf" in schema:
            return self.rule(*map(self.value, schema["anyOf"]))
        if is_alone and "oneOf" in schema:  # llguidance has found that its choices do not overlap.
            return self.rule(*map(self.value, schema["oneOf"]))
        if is_alone and len(schema.get("allOf", ())) == 1:
            return self.value(schema["allOf"][0])
        if constants := constants_of(schema):
            return self._constants(schema, constants)
        if notation.includes_json and not _is_understood(schema):
            return self._json(schema)
        if not schema:
            return self._recursive("any", {"type": types_of(schema, self.root)})
        return self.rule(*(self._of_type(kind, schema) for kind in types_of(schema, self.root)))

    def members(self, members: Members, pair: Pair) -> str:
        """Return a rule for an object's members in any order, each required one once."""
        required = dict.fromkeys(members.required)
        if len(required) > MAX_COUNTED_KEYS:
            raise PlainError(
                f"A tool's parameters may require {MAX_COUNTED_KEYS} keys of an object."
            )
        listed = {key: members.properties[key] for key in required | members.properties}
        pairs = [pair(literal(key), value) for key, value in listed.items() if _can_match(value)]
        counted = min(len(pairs), MAX_COUNTED_KEYS)
        if members.others is not False:
            unlisted = f"(/{ANY_KEY}/ & ~/{any_of(listed)}/)" if listed else f"/{ANY_KEY}/"
            pairs.append(pair(unlisted, members.others))
        name = self._names[object()] = f"m{len(self._names)}"
        firsts = [] if required else ['""']
        laters = [f'"" %if is_ones([0:{len(required)}])' if required else '""']
        for bit, (first, later) in enumerate(pairs):
            if bit < counted:
                firsts.append(f"{first} {name}::{hex(1 << bit)}")
                laters.append(f"{later} {name}::set_bit({bit}) %if bit_clear({bit})")
            else:
                firsts.append(f"{first} {name}::0x0")
                laters.append(f"{later} {name}::_")
        self.lines.append(f"{name}::_: {' | '.join(laters)}")
        return self.rule(*firsts)

    def raw_string(self, schema: Any, end: str, space: str = "") -> str:
        """Return a rule for a string without escapes, and for the terminal that ends it.

        `space` may stand between the two. The parser stops at the first `end`, so this does too.
        """
        choices = alternatives_of(schema, self.root)
        strings = (each for each in choices if "string" in types_of(each, self.root))
        return self.rule(*(self._raw_string(each, end, space) for each in strings))

    def _raw_string(self, schema: Schema, end: str, space: str) -> str:
        ending = f"{literal(space)}? {end}" if space else end
        if constants := [each for each in constants_of(schema) if isinstance(each, str)]:
            return self.terminal(f"({' | '.join(map(literal, constants))})", ending)
        conditions = [f"(/(?s:.{_count(schema, 'Length')})/ {ending})"]
        if least := _bounds(schema, "Length")[0]:
            conditions.append(f"~(/(?s:.{{0,{least - 1}}})/ {ending} {_ANYTHING})")
        if regex := _whole_text_regex(schema.get("pattern", "")):
            without_end = f"~({_ANYTHING} {end} {_ANYTHING})"
            conditions.append(f"((/{regex}/ & {without_end}) {ending})")
        return self._named("r", " & ".join(conditions), "[lazy]")

    def _of_type(self, kind: str, schema: Schema) -> str:
        if kind == "object":
            return self._object(schema)
        if kind == "array":
            return self._array(schema)
        if kind == "string":
            return self.rule(*(self._string(schema, quote) for quote in self._notation.quotes))
        if kind in ("integer", "number"):
            return self._json({"type": kind} | {k: schema[k] for k in schema.keys() & _OF_NUMBERS})
        return self._constants({"type": kind}, [None] if kind == "null" else [True, False])

    def _object(self, schema: Schema) -> str:
        members = members_of(schema, self.root)
        quotes = self._notation.quotes if self._notation.includes_json else ("",)
        has_odd_keys = re.search(r"""["'\\\x00-\x1f]""", "".join(members.properties))
        if any(quotes) and (has_odd_keys or len(members.required) > MAX_COUNTED_KEYS):
            return self._json(schema)
        if not (any(quotes) or all(re.fullmatch(ANY_KEY, key) for key in members.properties)):
            quotes = self._notation.quotes
        colon = f"/:{self._gap}/"

        def pair(key: str, value: Any) -> tuple[str, str]:
            if any(quotes) and not members.properties:  # A map's key may be any string.
                start = f"{self._of_type('string', {})} {colon}"
            else:
                spellings = " | ".join(f"{literal(q)} {key} {literal(q)}" for q in quotes)
                start = self.terminal(f"({spellings})", colon)
            first = f"{start} {self.value(value)}"
            return first, f"/,{self._gap}/ {first}"

        return self.rule(f"/\\x7b{self._edge}/ {self.members(members, pair)} /{self._edge}\\x7d/")

    def _array(self, schema: Schema) -> str:
        items = schema.get("items", True)
        item = self.value(items if isinstance(items, dict | bool) else True)
        least, most = _bounds(schema, "Items")
        more = f"{{{max(0, least - 1)},{'' if most is None else most - 1}}}"
        listed = item if most == 1 else f"{item} (/,{self._gap}/ {item}){more}"
        inside = "" if most == 0 else listed if least else f"({listed})?"
        return self.rule(f"/\\x5b{self._edge}/ {inside} /{self._edge}\\x5d/")

    def _string(self, schema: Schema, quote: str) -> str:
        if not self._notation.includes_json:
            return f"{literal(quote)} {self.raw_string(schema, literal(quote))}"
        if self._notation.is_json:
            lengths = {word: schema[word] for word in ("minLength", "maxLength") if word in schema}
            return self._json({"type": "string"} | lengths)
        character = rf"""[^\\{quote}]|\\[\\'"nrtbf]"""
        return self.terminal(f"/{quote}({character}){_count(schema, 'Length')}{quote}/")

    def _constants(self, schema: Schema, constants: list[Any]) -> str:
        notation = self._notation
        choices = [self._json(schema)] if notation.includes_json else []
        for constant in () if notation.is_json else constants:
            text = json.dumps(constant, ensure_ascii=False)
            if text in _PYTHON_SPELLINGS:
                choices.append(literal(_PYTHON_SPELLINGS[text]))
            if notation.includes_json:
                is_plain = text[1:-1] == constant and "'" not in constant
                choices += [literal(f"'{constant}'")] if is_plain else []
            elif isinstance(constant, str | list | dict):
                choices.append(self._of_type(type_of(constant), {"const": constant}))
            else:
                choices.append(literal(text))
        return self.rule(*choices)

    def _json(self, schema: Any) -> str:
        schema = schema if isinstance(schema, dict) else {"allOf": [schema]}
        if '"$ref"' in json.dumps(schema):
            root = {k: v for k, v in self.root.items() if k not in ("x-guidance", "$id")}
            schema = _moved(schema) | {"$defs": {"root": _moved(root)}}
        return self._styled(schema)

    def _styled(self, schema: Schema) -> str:
        style = STYLE | {"item_separator": f",{self._gap}", "key_separator": f":{self._gap}"}
        if '"properties"' not in json.dumps(schema):  # There is no key that an escape could repeat.
            del style["json_allowed_escapes"]
        return self.rule(f"%json {json.dumps(schema | {'x-guidance': style})}")

    def _recursive(self, key: object, schema: Any) -> str:
        if key not in self._names:
            name = self._names[key] = f"r{len(self._names)}"
            self.lines.append(f"{name}: {self.value(schema)}")
        return self._names[key]

    def _named(self, prefix: str, body: str, attributes: str = "") -> str:
        if (prefix, body) not in self._names:
            name = self._names[prefix, body] = f"{prefix}{len(self._names)}"
            self.lines.append(f"{name}{attributes}: {body}")
        return self._names[prefix, body]


def literal(text: str) -> str:
    return f"/{escaped(text)}/" if text else '""'


def _without_annotations(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return {} if schema is True else schema
    return {key: value for key, value in schema.items() if key in _ASSERTIONS}


def _can_match(schema: Any) -> bool:
    """Return False for an optional value that plainly nothing matches, which is then left out."""
    if not isinstance(schema, dict):
        return bool(schema)
    ranges = (("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems"))
    numbers = {key: value for key, value in schema.items() if isinstance(value, int | float)}
    is_reversed = any(numbers.get(low, -inf) > numbers.get(high, inf) for low, high in ranges)
    return schema.get("enum") != [] and not is_reversed


def _is_understood(schema: Schema) -> bool:
    return schema.keys() <= _UNDERSTOOD and isinstance(schema.get("items", True), dict | bool)


def _moved(value: Any) -> Any:
    """Make references point into a copy of the root, which is under `$defs`."""
    if isinstance(value, list):
        return list(map(_moved, value))
    if not isinstance(value, dict):
        return value
    moved = {key: _moved(item) for key, item in value.items()}
    if isinstance(value.get("$ref"), str):
        moved["$ref"] = value["$ref"].replace("#", "#/$defs/root", 1)
    return moved


def _bounds(schema: Schema, noun: str) -> tuple[int, int | None]:
    least, most = schema.get(f"min{noun}"), schema.get(f"max{noun}")
    return least if isinstance(least, int) else 0, most if isinstance(most, int) else None


def _count(schema: Schema, noun: str) -> str:
    least, most = _bounds(schema, noun)
    return f"{{{least},{'' if most is None else most}}}"


def _whole_text_regex(pattern: str) -> str:
    """Turn a schema's pattern, which may match anywhere, into a regex for the whole text.

    Return nothing for a pattern with anchors in its branches, which is then not enforced.
    """
    start = "" if pattern.startswith("^") else "(?s:.*)"
    is_anchored = pattern.endswith("$") and not pattern.endswith("\\$")
    inner = (pattern[:-1] if is_anchored else pattern).removeprefix("^")
    structure = re.sub(r"\\.|\[(\\.|[^\]])*\]", "", inner)
    outermost = structure
    while (flatter := re.sub(r"\([^()]*\)", "", outermost)) != outermost:
        outermost = flatter
    if not inner or re.search(r"[$^]", structure) or ("|" in outermost and inner != pattern):
        return ""
    inner = re.sub(r"\\.|[/\n]", lambda m: m[0] if len(m[0]) > 1 else escaped(m[0]), inner)
    return f"{start}({inner}){'' if is_anchored else '(?s:.*)'}"
