"""A JSON Schema as llguidance should get it."""

import copy
import json
from collections.abc import Iterator
from typing import Any

from splitsecond.errors import PlainError

Schema = dict[str, Any]

# No whitespace is free, so none can go on for ever. These are the separators of `tojson`.
_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "json_allowed_escapes": 'nrbtf\\"',  # a listed key could be spelt with \u, and have any value
}
MAX_LINKS = 1000  # llguidance follows a chain of them by recursion, until its stack overflows
_LARGEST = 2**53 - 1  # it holds numbers as floats
_FORMATS = (
    *("date-time", "time", "date", "duration", "email", "hostname"),
    *("ipv4", "ipv6", "uuid", "uri"),
)
_YEAR = "(000[1-9]|00[1-9].|0[1-9]..|[1-9]...)"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_DAY = f"({_YEAR}-(0[^2]-..|1.-..|02-([01].|2[0-8]))|(..{_FOURTH}|{_FOURTH}00)-02-29)"
# The formats alone admit the year 0, any 29 February and any 61st second.
_REAL_TIMES = {"date": f"^{_DAY}", "time": "^..:..:[0-5]", "date-time": f"^{_DAY}...:..:[0-5]"}
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SINGLE = ("items", "additionalItems", "additionalProperties")


def parsed(source: str) -> Schema:
    try:
        schema = json.loads(source)
        json.dumps(schema, ensure_ascii=False).encode()  # a refusal may have to quote any key
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise PlainError(f"The schema is not JSON: {error.msg}, at {place}.") from error
    except ValueError as error:
        raise PlainError("The schema has half of a character, or too long a number.") from error
    if not isinstance(schema, dict):
        raise PlainError("The schema must be a JSON object.")
    return schema


def enforceable(given: Schema, label: str) -> Schema:
    """All that it admits, `given` admits too. Raises `PlainError` if that cannot be."""
    if _links_in(given) > MAX_LINKS:
        raise PlainError(
            f"{label} cannot be enforced: over {MAX_LINKS:,} of its parts are or hold a $ref."
        )
    schema = copy.deepcopy(given)
    for pointer, part in parts_of(schema):
        if reason := _wrongly_enforced(part):
            raise PlainError(f"{label} cannot be enforced, at {pointer}: {reason}.")
    parts = [part for _, part in parts_of(schema)]
    can_close = not any(map(_joins_objects, parts))
    for part in parts:
        part.pop("x-guidance", None)  # it could ask for keywords to be ignored
        if part.get("format") not in _FORMATS:  # a mere remark, by the standard
            part.pop("format", None)
        elif part["format"] in _REAL_TIMES:
            part.setdefault("pattern", _REAL_TIMES[part["format"]])
        if part.get("propertyNames") in ({}, {"type": "string"}):  # all keys are
            del part["propertyNames"]
        _narrow_huge_bounds(part)
        if can_close and _lists_its_keys(part):  # or a small model invents keys without end
            part.setdefault("additionalProperties", False)
    return schema | {"x-guidance": _STYLE}


def _links_in(value: Any) -> int:
    if isinstance(value, dict):
        inside = sum(map(_links_in, value.values()))
        return inside + bool(inside or "$ref" in value)
    return sum(map(_links_in, value)) if isinstance(value, list) else 0


def _wrongly_enforced(part: Schema) -> str | None:
    """What llguidance would take, and then let invalid output through."""
    listed, least_keys = part.get("enum"), part.get("minProperties")
    constants = [part.get("const"), *(listed if isinstance(listed, list) else ())]
    if any(isinstance(value, int) and abs(value) > _LARGEST for value in constants):
        return "a whole number beyond 2^53 would be rounded. Use a string"
    required = part.get("required")
    if isinstance(least_keys, int) and least_keys > max(
        1, len(required) if isinstance(required, list) else 0
    ):
        return "minProperties could be met by repeating a key. List the keys as required"
    return None


def _narrow_huge_bounds(part: Schema) -> None:
    """Generated schemas give those of a 64-bit type."""
    for sign, keywords in (
        (1, ("maximum", "exclusiveMaximum")),
        (-1, ("minimum", "exclusiveMinimum")),
    ):
        for keyword in keywords:
            if isinstance(bound := part.get(keyword), int | float) and sign * bound > _LARGEST:
                part[keyword] = sign * _LARGEST


def parts_of(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """Yield the subschemas that are objects, each before those inside it."""
    return ((pointer, part) for pointer, part in places_in(schema) if isinstance(part, dict))


def places_in(schema: Any, pointer: str = "#") -> Iterator[tuple[str, Any]]:
    """Yield whatever stands where a schema should, with its JSON Pointer."""
    yield pointer, schema
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        if keyword in _NAMED and isinstance(value, dict):
            for name, part in value.items():
                escaped = name.replace("~", "~0").replace("/", "~1")
                yield from places_in(part, f"{pointer}/{keyword}/{escaped}")
        elif keyword in _LISTED and isinstance(value, list):
            for index, part in enumerate(value):
                yield from places_in(part, f"{pointer}/{keyword}/{index}")
        elif keyword in _SINGLE:
            yield from places_in(value, f"{pointer}/{keyword}")


def _joins_objects(part: Schema) -> bool:
    """Then the keys that one part lists may be only some of an object's."""
    has_keys = "properties" in part or "required" in part
    return "allOf" in part or "oneOf" in part or (has_keys and ("anyOf" in part or "$ref" in part))


def _lists_its_keys(part: Schema) -> bool:
    keys, required = part.get("properties"), part.get("required", [])
    is_open = any(word in part for word in ("patternProperties", "minProperties", "enum", "const"))
    if is_open or not (keys and isinstance(keys, dict) and isinstance(required, list)):
        return False
    return all(isinstance(key, str) and key in keys for key in required)
