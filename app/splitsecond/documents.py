"""JSON files that people bring, and errors that say where one is damaged."""

import json
import re
from typing import TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from splitsecond.errors import PlainError
from splitsecond.validation import Problem

T = TypeVar("T")

# By their first bytes, the files that are most often given in place of JSON.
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


def parsed_json(data: bytes, what: str, advice: str) -> object:
    try:
        # Unlike orjson, it reads Windows' marks and UTF-16. The hook lets other threads run.
        # NaN stays text, to be refused with its place: as a float it would turn into null.
        return json.loads(data, object_hook=lambda fields: fields, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise PlainError(f"{what} is {_fault(data, error)}. {advice}") from error


def _fault(data: bytes, error: Exception) -> str:
    for signature, kind in _OTHER_FILES.items():
        if re.match(signature, data, re.DOTALL):
            return f"not JSON, but {kind}"
    match error:
        case json.JSONDecodeError(doc=text) if not text.strip():
            return "not JSON: it is empty"
        case json.JSONDecodeError(doc=text) if text.lstrip()[0] in "{[":
            reason = error.msg.removesuffix(" at")
            return (
                f"not JSON, or is cut short: {reason} at line {error.lineno}, column {error.colno}"
            )
        case json.JSONDecodeError():
            return "not JSON, but another kind of text"
        case UnicodeDecodeError() if error.end == len(error.object):
            return "not JSON, or is cut short: it ends in the middle of a character"
        case UnicodeDecodeError() if data.lstrip().startswith((b"{", b"[")):
            line = data.count(b"\n", 0, error.start) + 1
            return f"not in Unicode at line {line}. Save it as UTF-8"
        case UnicodeDecodeError():
            return "not JSON, but another kind of file"
    return "not JSON that can be read: it is nested too deeply, or has too long a number"


def validated(adapter: TypeAdapter[T], value: object, what: str) -> T:
    try:
        return adapter.validate_json(orjson.dumps(value))
    except orjson.JSONEncodeError as error:
        raise PlainError(f"{what} is damaged: {error}.") from error
    except ValidationError as error:
        raise PlainError(f"{what} is damaged at {Problem.first_in(error)}.") from error
