"""The parsing of request bodies. Whatever is passed over in one can be listed."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from starlette.requests import Request

from splitsecond.limits import require_few_values
from splitsecond.validation import MAX_KEY_CHARACTERS, Problem
from splitsecond.web.api.errors import ApiError
from splitsecond.web.http import read_body

MAX_BODY_BYTES = 32 * 2**20
SMALL_BODY_BYTES = 2**18  # A larger body is parsed in a thread, so that it delays no tokens.
MAX_SCHEMA_DEPTH = 100
MAX_IGNORED_FIELDS = 50

_INDEX = re.compile(r"(?<=\.)\d+(?=\.|$)")


class ApiModel(BaseModel):
    # Any constraint on strings makes pydantic refuse a lone surrogate and name its field.
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, str_min_length=0)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


class OpenModel(ApiModel):
    """A part of a body that passes over unknown fields, since clients add some in each release."""

    model_config = ConfigDict(extra="allow")

    def passed_over(self) -> Iterator[str]:
        """Yield what has no effect in this part. A subclass adds whatever else it skips.

        The parts inside this one are asked in their turn, and their paths are put in front.
        """
        yield from self.model_extra or ()

    @property
    def ignored_fields(self) -> tuple[str, ...]:
        """Return the paths of all that was passed over. A repeat has `*` for its indexes."""
        paths: dict[str, str] = {}
        for path in _passed_over_in(self, ""):
            pattern = _INDEX.sub("*", path)
            if pattern not in paths and len(paths) == MAX_IGNORED_FIELDS:
                return (*paths.values(), "…")
            paths[pattern] = path if paths.get(pattern, path) == path else pattern
        return tuple(paths.values())


def _passed_over_in(part: BaseModel, path: str) -> Iterator[str]:
    if isinstance(part, OpenModel):
        yield from (path + name[:MAX_KEY_CHARACTERS] for name in part.passed_over())
    for name, value in vars(part).items():
        if isinstance(value, BaseModel):
            yield from _passed_over_in(value, f"{path}{name}.")
        elif isinstance(value, list):
            for index, item in enumerate(value):
                if isinstance(item, BaseModel):
                    yield from _passed_over_in(item, f"{path}{name}.{index}.")


def _require_shallow(value: Any, depth: int = 0) -> None:
    if isinstance(value, dict | list):
        if depth == MAX_SCHEMA_DEPTH:
            raise ValueError(f"it is nested more than {MAX_SCHEMA_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _require_shallow(item, depth + 1)


def _check_schema(schema: dict[str, Any]) -> Any:
    _require_shallow(schema)
    try:
        return orjson.loads(json.dumps(schema))
    except orjson.JSONDecodeError as error:
        raise ValueError("it holds NaN, infinity or half of a surrogate pair") from error


CheckedSchema = Annotated[dict[str, Any], AfterValidator(_check_schema)]
Body = TypeVar("Body", bound=ApiModel)


async def parse_body(request: Request, body_type: type[Body]) -> Body:
    async with hold_body(request, body_type) as body:
        return body


@asynccontextmanager
async def hold_body(request: Request, body_type: type[Body]) -> AsyncIterator[Body]:
    """Parse a request's body. A large body holds one of the limited slots until the block ends."""
    async with read_body(request, MAX_BODY_BYTES, "The request") as data:
        if len(data) > SMALL_BODY_BYTES:
            yield await asyncio.to_thread(_parsed, data, body_type)
        else:
            yield _parsed(data, body_type)


def _parsed(data: bytes, body_type: type[Body]) -> Body:
    require_few_values(data, "The request")
    try:
        # Unlike orjson, json accepts NaN and lone surrogates, so the error can name their field.
        return body_type.model_validate(json.loads(data))
    except ValidationError as error:
        raise to_api_error(error) from error
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The request is not JSON: {error}.") from error


def to_api_error(error: ValidationError) -> ApiError:
    problem = Problem.first_in(error)
    if not (place := problem.place):
        return ApiError(400, "The request must be a JSON object, with text for its keys.")
    is_unknown = problem.kind == "extra_forbidden"
    reason = f"{place} is not supported." if is_unknown else problem.sentence
    return ApiError(400, reason, param=place)
