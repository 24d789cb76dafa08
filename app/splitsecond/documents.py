"""JSON files that people bring, and errors that say where one is damaged."""

import json
from typing import TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from splitsecond.errors import PlainError
from splitsecond.validation import Problem

T = TypeVar("T")


def parsed_json(data: bytes, what: str, advice: str) -> object:
    try:
        # Unlike orjson, it reads Windows' marks and UTF-16. The hook lets other threads run.
        # NaN stays text, to be refused with its place: as a float it would turn into null.
        return json.loads(data, object_hook=lambda fields: fields, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise PlainError(f"{what} is not JSON, or is cut short: {error}. {advice}") from error


def validated(adapter: TypeAdapter[T], value: object, what: str) -> T:
    try:
        return adapter.validate_json(orjson.dumps(value))
    except orjson.JSONEncodeError as error:
        raise PlainError(f"{what} is damaged: {error}.") from error
    except ValidationError as error:
        raise PlainError(f"{what} is damaged at {Problem.first_in(error)}.") from error
