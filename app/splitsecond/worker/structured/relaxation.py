"""Relaxing a tool's schema until it can be enforced. The result rules out no valid arguments."""

import copy
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from splitsecond.worker.formats.parameters import referent
from splitsecond.worker.structured.schemas import Schema, parts_of, reachable

ANY_ARGUMENTS: Schema = {"type": "object", "additionalProperties": True}

_FIRST = ("type", "properties")  # Where two keywords clash, these are the ones to keep.
_WEAKER = {"oneOf": ["anyOf"]}
# Each of these applies to what the key's keyword leaves over, so alone it would rule out too much.
_REMAINDERS = {"prefixItems": "items", "items": "additionalItems"}
_CHEAP = ("type", "properties", "required", "items", "additionalProperties", "enum", "const")

Check = Callable[[Schema], bool]


def relaxed(given: Schema, is_enforceable: Check) -> Schema:
    """Leave out each keyword that fails the check, from the innermost parts outwards."""
    if is_enforceable(given):
        return given
    root = copy.deepcopy(given)

    def holds_at_root(part: Schema) -> bool:
        return is_enforceable(_without_references(part))

    def holds_inside(part: Schema) -> bool:
        return holds_at_root({"properties": {"key": part}, "required": ["key"]})

    for part in reversed([part for _, part in reachable(root) if isinstance(part, dict)]):
        _mend_places(part, root)
        _keep_what_holds(part, holds_at_root if part is root else holds_inside)
    return next(filter(is_enforceable, (root, outline(root))), ANY_ARGUMENTS)


def outline(given: Schema) -> Schema:
    """Return a schema with only the keys, types and constants, which are quick to compile."""
    root = copy.deepcopy(given)
    for _, part in list(parts_of(root)):
        _drop(part, [keyword for keyword in part if keyword not in _CHEAP])
    return root if root.get("properties") else ANY_ARGUMENTS


def _mend_places(part: Schema, root: Schema) -> None:
    """Allow any value where a reference leads nowhere, or a key has something else for a schema."""
    if "$ref" in part and not _is_schema(referent(part["$ref"], root)):
        _drop(part, ["$ref"])
    if isinstance(keys := part.get("properties"), dict):
        keys |= {key: {} for key, value in keys.items() if not _is_schema(value)}


def _keep_what_holds(part: Schema, holds: Check) -> None:
    if holds(part):
        return
    kept: Schema = {}
    for keyword in sorted(part, key=lambda keyword: keyword not in _FIRST):
        trials = (kept | {name: part[keyword]} for name in (keyword, *_WEAKER.get(keyword, ())))
        kept = next(filter(holds, trials), kept)
    part |= kept
    _drop(part, [keyword for keyword in part if keyword not in kept])


def _drop(part: Schema, keywords: Iterable[str]) -> None:
    dropped = {keyword: part.pop(keyword) for keyword in keywords}
    for keyword, value in dropped.items():
        part.pop(_REMAINDERS.get(keyword, keyword), None)
        if keyword in ("properties", "patternProperties"):
            part["additionalProperties"] = True
        elif "properties" in part and _may_add_keys(keyword, value):
            part.setdefault("additionalProperties", True)


def _may_add_keys(keyword: str, value: Any) -> bool:
    lists_keys = re.search(r'"(\$ref|properties|patternProperties)":', json.dumps({keyword: value}))
    return bool(lists_keys) and keyword not in ("if", "not", "$defs", "definitions")


def _without_references(part: Schema) -> Schema:
    """Return a part that can be checked alone. What it refers to is checked in its own place."""
    alone = copy.deepcopy(part)
    for _, inner in list(parts_of(alone)):
        inner.pop("$ref", None)
    return alone


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict | bool)
