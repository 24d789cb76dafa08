"""Validation of JSON files and values, with plain errors that say where and what the fault is."""

import json
import re
from collections.abc import Callable, Sized
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from splitsecond.errors import FieldError, PlainError

MAX_KEY_CHARACTERS = 100
MAX_QUOTED_CHARACTERS = 40

T = TypeVar("T")

# The keys are pydantic's error types. An error's context, `given` and `size` fill the blanks.
_RULES = {
    "missing": "is missing",
    "missing_argument": "is missing",
    "extra_forbidden": "is not a known field",
    "unexpected_keyword_argument": "is not a known field",
    "greater_than": "must be over {gt}, not {given}",
    "greater_than_equal": "must be at least {ge}, not {given}",
    "less_than": "must be under {lt}, not {given}",
    "less_than_equal": "must be at most {le}, not {given}",
    "multiple_of": "must be a multiple of {multiple_of}, not {given}",
    "finite_number": "must be a finite number, not {given}",
    "string_too_short": "must have at least {min_length} characters, not {size}",
    "string_too_long": "may have at most {max_length} characters, not {size}",
    "too_short": "must have at least {min_length} items, not {size}",
    "too_long": "may have at most {max_length} items, not {size}",
    "string_unicode": "holds half of a surrogate pair",
    "literal_error": "must be {expected}, not {given}",
    "union_tag_invalid": "must be one of {expected_tags}, not {given}",
    "union_tag_not_found": "is missing",
    "timezone_aware": "must have a time zone, which {given} lacks",
    "json_invalid": "is not JSON: {error}",
    "recursion_loop": "is nested too deeply",
}
# For a value of the wrong type, the keys are the first word of pydantic's error type.
_QUOTED_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "datetime": "a date and time",
    "none": "null",
}
_UNQUOTED_TYPES = {
    **dict.fromkeys(("string", "path"), "text"),
    **dict.fromkeys(("list", "tuple", "set"), "a list"),
    **dict.fromkeys(("dict", "model", "dataclass"), "an object"),
}
_KINDS = {str: "text", int: "a number", float: "a number", list: "a list", dict: "an object"}
_NAME_PATTERN = re.compile(r"\^\[A-Za-z0-9(?P<signs>[^]]+)\](\{1,(?P<limit>\d+)\}|\+)\$")
_PATTERN_STARTS = {
    "^data:image": "the data URL of a PNG or a JPEG",
    "^#": 'a colour such as "#ffb13b"',
    "^http": 'an address such as "http://192.168.1.20:8000/"',
}
_CUSTOM_ERRORS = ("value_error", "assertion_error")  # This program's own validators raise these.
# A file may start with a comment, or with a key that was pasted without its braces.
_JSON_START = re.compile(r'\s*(?:[{[/]|"\w+":)')
# These files are the ones most often given in place of JSON. The keys match their first bytes.
_OTHER_FILES = {
    rb"PK\x03\x04|PK\x05\x06": "a zip archive. Unpack it first",
    rb"\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar": (
        "an archive. Unpack it first"
    ),
    rb"SQLite format 3": "a database",
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF.{4}WEBP": "a picture",
    rb"\{\\rtf": "a formatted document. Save it as plain text",
}


class Problem(NamedTuple):
    path: tuple[str, ...]
    rule: str  # This completes a sentence that starts with the field's name.
    kind: str  # This is pydantic's error type.

    @classmethod
    def first_in(cls, error: ValidationError) -> "Problem":
        return cls.of(error.errors()[0])

    @classmethod
    def of(cls, details: ErrorDetails) -> "Problem":
        path = tuple(str(key)[:MAX_KEY_CHARACTERS] for key in details["loc"])
        if tag := details.get("ctx", {}).get("discriminator"):
            path += (tag.strip("'"),)
        return cls(path, _rule(details), details["type"])

    @property
    def place(self) -> str:
        return ".".join(self.path)

    @property
    def reason(self) -> str:
        """Return the problem as a clause, for a message that has named the field already."""
        return self.rule if self.kind in _CUSTOM_ERRORS else f"it {self.rule}"

    @property
    def sentence(self) -> str:
        has_subject = self.path and self.kind not in _CUSTOM_ERRORS
        return f"{self.place} {self.rule}." if has_subject else f"{self}."

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.path else self.reason


def checked(adapter: TypeAdapter[T], value: object, before: str = "") -> T:
    """Validate a Python value. Raise a `FieldError` whose message starts with `before`."""
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        problem = Problem.first_in(error)
        raise FieldError(problem.place, f"{before}{problem.sentence}") from error


def validated(adapter: TypeAdapter[T], value: object, what: str) -> T:
    """Validate parsed JSON. Raise a `PlainError` that says where `what` is damaged."""
    try:
        return adapter.validate_json(orjson.dumps(value))
    except orjson.JSONEncodeError as error:
        raise PlainError(f"{what} is damaged: {error}.") from error
    except ValidationError as error:
        raise PlainError(f"{what} is damaged at {Problem.first_in(error)}.") from error


def _strict_json(data: bytes) -> object:
    # Unlike orjson, json reads byte order marks and UTF-16. The hook lets other threads run.
    # NaN stays text, so that it is refused with its place. As a float it would become null.
    return json.loads(data, object_hook=lambda fields: fields, parse_constant=str)


def parsed_json(
    data: bytes, what: str, advice: str, parse: Callable[[bytes], object] = _strict_json
) -> object:
    try:
        return parse(data)
    except (ValueError, RecursionError) as error:
        raise PlainError(f"{what} is {_json_fault(data, error)}. {advice}") from error


def _json_fault(data: bytes, error: Exception) -> str:
    for signature, kind in _OTHER_FILES.items():
        if re.match(signature, data, re.DOTALL):
            return f"not JSON, but {kind}"
    match error:
        case json.JSONDecodeError(doc=text) if not text.strip():
            return "not JSON: it is empty"
        case json.JSONDecodeError(doc=text) if _JSON_START.match(text):
            reason = error.msg.removesuffix(" at")
            place = f"line {error.lineno}, column {error.colno}"
            return f"not JSON, or is cut short: {reason} at {place}"
        case json.JSONDecodeError():
            return "not JSON, but another kind of text"
        case UnicodeDecodeError() if error.end == len(error.object):
            return "not JSON, or is cut short: it ends in the middle of a character"
        case UnicodeDecodeError() if data.lstrip().startswith((b"{", b"[", b"/")):
            line = data.count(b"\n", 0, error.start) + 1
            return f"not in Unicode at line {line}. Save it as UTF-8"
        case UnicodeDecodeError():
            return "not JSON, but another kind of file"
    return "not JSON that can be read: it is nested too deeply, or has too long a number"


def quoted(value: object) -> str:
    """Show a value as JSON would, but briefly, and a list or an object only by its kind."""
    if not isinstance(value, str | int | float | None):
        return _kind_of(value)
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}…"


def _rule(details: ErrorDetails) -> str:
    kind = details["type"]
    value = details["input"]
    context = details.get("ctx", {})
    family = kind.partition("_")[0]
    if kind in _CUSTOM_ERRORS:
        return str(context["error"])
    if context.get("min_length") == 1:
        return "must not be empty"
    if kind == "string_pattern_mismatch":
        return f"must be {_form_of(context['pattern'])}, not {quoted(value)}"
    if kind in _RULES:
        size = f"{len(value):,}" if isinstance(value, Sized) else "more"
        limits = {name: _limit(limit) for name, limit in context.items()}
        return _RULES[kind].format(**limits, given=quoted(context.get("tag", value)), size=size)
    if family in _QUOTED_TYPES:
        return f"must be {_QUOTED_TYPES[family]}, not {quoted(value)}"
    if family in _UNQUOTED_TYPES:
        # The value is not quoted, since a server's arguments or headers may hold a key.
        return f"must be {_UNQUOTED_TYPES[family]}, not {_kind_of(value)}"
    return f"cannot be {quoted(value)}"


def _limit(limit: Any) -> str:
    if isinstance(limit, int | float):
        return f"{limit:,}".removesuffix(".0")
    return str(limit).replace("'", '"')


def _kind_of(value: object) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return _KINDS.get(type(value), f"a {type(value).__name__}")


def _form_of(pattern: str) -> str:
    if name := _NAME_PATTERN.fullmatch(pattern):
        count = f"1 to {name['limit']}" if name["limit"] else "made of"
        return f"{count} letters, digits or signs ({' '.join(name['signs'])})"
    forms = (form for start, form in _PATTERN_STARTS.items() if pattern.startswith(start))
    return next(forms, f"of the form {pattern}")
