"""What a tool's JSON Schema says of its arguments' keys and types, which tagged text does not."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")

_JOINING = ("$ref", "allOf", "anyOf", "oneOf")
_TYPE_OF = dict(zip((str, int, float, bool, type(None), list, dict), TYPES, strict=True))


class Members(NamedTuple):
    properties: dict[str, Any]
    required: list[str]
    others: Any  # This is the schema of any other key's value, or False if there may be none.


def type_of(value: Any) -> str:
    return _TYPE_OF[type(value)]


def referent(reference: Any, root: Any) -> Any:
    """Return what a `$ref` points to, or None if it points nowhere."""
    start, *steps = unquote(str(reference)).split("/")
    target = root if start == "#" else None
    for step in steps:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    return target


def alternatives_of(schema: Any, root: Any) -> list[dict[str, Any]]:
    """Resolve references and choices into plain schemas, of which a value matches at least one.

    Joined schemas are merged by their keywords, so the result may admit more than they do.
    """
    plain: list[dict[str, Any]] = []
    followed = set()
    waiting = [schema]
    for part in waiting:
        if not isinstance(part, dict):
            plain += [{}] if part else []
            continue
        word = next((word for word in _JOINING if word in part), None)
        rest = {key: value for key, value in part.items() if key != word}
        if word is None:
            plain.append(part)
        elif word == "$ref":
            target = None if part[word] in followed else referent(part[word], root)
            followed.add(part[word])
            waiting.append(_merged(target, rest))
        elif word == "allOf":
            waiting.append(_merged(*part[word], rest))
        else:
            waiting += [_merged(rest, each) for each in part[word] if each is not False]
    return plain


def _merged(*schemas: Any) -> dict[str, Any]:
    return {key: value for each in schemas if isinstance(each, dict) for key, value in each.items()}


def types_of(schema: Any, root: Any) -> list[str]:
    """List the types that a value may have."""
    found: set[str] = set()
    for part in alternatives_of(schema, root):
        if constants := constants_of(part):
            found.update(map(type_of, constants))
        else:
            found.update(_as_list(part.get("type", "object" if "properties" in part else [*TYPES])))
    return [kind for kind in TYPES if kind in found]


def constants_of(schema: dict[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else _as_list(schema.get("enum", []))


def members_of(schema: Any, root: Any) -> Members:
    """Return an object's keys. Those of alternatives are all allowed, and none is required."""
    choices: dict[str, list[Any]] = {}
    required: list[str] = []
    others = None
    for part, is_alternative in _joined(schema, root):
        properties = part.get("properties")
        for key, value in properties.items() if isinstance(properties, dict) else ():
            choices.setdefault(key, []).append(value)
        required += [] if is_alternative else map(str, _as_list(part.get("required", [])))
        stated = part.get("additionalProperties", others)
        others = True if "patternProperties" in part else stated
    properties = {
        key: each[0] if len(each) == 1 else {"anyOf": each} for key, each in choices.items()
    }
    unlisted = {key: others or True for key in required if key not in properties}
    return Members(properties | unlisted, required, not properties if others is None else others)


def _joined(schema: Any, root: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield a schema and those that it joins, each with whether it is only an alternative."""
    seen = set()
    waiting = [(schema, False)]
    for part, is_alternative in waiting:
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part, is_alternative
        certain = [referent(part.get("$ref"), root), *_as_list(part.get("allOf"))]
        waiting += [(each, is_alternative) for each in certain]
        waiting += [
            (each, True) for word in ("anyOf", "oneOf") for each in _as_list(part.get(word))
        ]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
