"""Parsing a JSON Schema, and rewriting it so that llguidance enforces it correctly."""

import copy
import json
from collections.abc import Iterator
from typing import Any

from splitsecond.errors import PlainError
from splitsecond.worker.formats.parameters import referent

Schema = dict[str, Any]

# Whitespace is fixed, so that it cannot go on for ever. The separators are those of `tojson`.
STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    # With \u, a listed key could be spelt another way, and then have any value.
    "json_allowed_escapes": 'nrbtf\\"',
}
MAX_LINKS = 1000  # llguidance recurses along a chain of references until its stack overflows.
_MAX_INTEGER = 2**53 - 1  # llguidance holds numbers as floats.
_BOUND_SIGNS = {"maximum": 1, "exclusiveMaximum": 1, "minimum": -1, "exclusiveMinimum": -1}
_FORMATS = (
    *("date-time", "time", "date", "duration", "email", "hostname"),
    *("ipv4", "ipv6", "uuid", "uri"),
)
_YEAR = "(000[1-9]|00[1-9].|0[1-9]..|[1-9]...)"
_MULTIPLE_OF_4 = "(0[48]|[2468][048]|[13579][26])"
_DAY = f"({_YEAR}-(0[^2]-..|1.-..|02-([01].|2[0-8]))|(..{_MULTIPLE_OF_4}|{_MULTIPLE_OF_4}00)-02-29)"
# The formats alone admit the year 0, any 29 February and any 61st second.
_REAL_TIMES = {"date": f"^{_DAY}", "time": "^..:..:[0-5]", "date-time": f"^{_DAY}...:..:[0-5]"}
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_LISTED = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SINGLE = ("items", "additionalItems", "additionalProperties")


def parsed(source: str) -> Schema:
    try:
        schema = json.loads(source)
        json.dumps(schema, ensure_ascii=False).encode()  # A refusal may have to quote any key.
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise PlainError(f"The schema is not JSON: {error.msg}, at {place}.") from error
    except ValueError as error:
        raise PlainError("The schema has half of a character, or too long a number.") from error
    if not isinstance(schema, dict):
        raise PlainError("The schema must be a JSON object.")
    return schema


def enforceable(given: Schema, label: str) -> Schema:
    """Return a schema that admits only values that `given` admits, or raise `PlainError`."""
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
        part.pop("x-guidance", None)  # It could ask for keywords to be ignored.
        if part.get("format") not in _FORMATS:  # The standard makes a format a mere annotation.
            part.pop("format", None)
        elif part["format"] in _REAL_TIMES:
            part.setdefault("pattern", _REAL_TIMES[part["format"]])
        if part.get("propertyNames") in ({}, {"type": "string"}):  # Every key is a string anyway.
            del part["propertyNames"]
        _narrow_huge_bounds(part)
        if can_close and _lists_its_keys(part):  # Otherwise a small model invents endless keys.
            part.setdefault("additionalProperties", False)
    return schema | {"x-guidance": STYLE}


def _links_in(value: Any) -> int:
    if isinstance(value, dict):
        inside = sum(map(_links_in, value.values()))
        return inside + 1 if inside or "$ref" in value else 0
    return sum(map(_links_in, value)) if isinstance(value, list) else 0


def _wrongly_enforced(part: Schema) -> str | None:
    """Return why llguidance would accept this subschema and yet allow invalid output."""
    listed = part.get("enum")
    constants = [part.get("const"), *(listed if isinstance(listed, list) else ())]
    if any(isinstance(value, int) and abs(value) > _MAX_INTEGER for value in constants):
        return "a whole number beyond 2^53 would be rounded. Use a string"
    required = part.get("required")
    num_required = len(required) if isinstance(required, list) else 0
    min_keys = part.get("minProperties")
    if isinstance(min_keys, int) and min_keys > max(1, num_required):
        return "minProperties could be met by repeating a key. List the keys as required"
    return None


def _narrow_huge_bounds(part: Schema) -> None:
    """Clamp the bounds of 64-bit types, which generated schemas often give."""
    for keyword, sign in _BOUND_SIGNS.items():
        bound = part.get(keyword)
        if isinstance(bound, int | float) and sign * bound > _MAX_INTEGER:
            part[keyword] = sign * _MAX_INTEGER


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


def reachable(root: Schema) -> Iterator[tuple[str, Any]]:
    """Yield each place for a schema, also those that only a $ref leads to."""
    pending = ["#"]
    for start in pending:
        for pointer, part in places_in(referent(start, root) or {}, start):
            yield pointer, part
            target = part.get("$ref") if isinstance(part, dict) else None
            if isinstance(target, str) and target.startswith("#/") and target not in pending:
                pending.append(target)


def _joins_objects(part: Schema) -> bool:
    """Return whether schemas are combined, so that one may list only some of an object's keys."""
    has_keys = "properties" in part or "required" in part
    return "allOf" in part or "oneOf" in part or (has_keys and ("anyOf" in part or "$ref" in part))


def _lists_its_keys(part: Schema) -> bool:
    keys = part.get("properties")
    required = part.get("required", [])
    is_open = any(word in part for word in ("patternProperties", "minProperties", "enum", "const"))
    if is_open or not (keys and isinstance(keys, dict) and isinstance(required, list)):
        return False
    return all(isinstance(key, str) and key in keys for key in required)
