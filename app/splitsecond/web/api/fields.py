"""The parsing of request bodies. A field that could change the reply is never silently ignored."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from starlette.requests import Request

from splitsecond.limits import require_few_values
from splitsecond.validation import Problem
from splitsecond.web.api.errors import ApiError
from splitsecond.web.http import read_body

MAX_BODY_BYTES = 32 * 2**20
SMALL_BODY_BYTES = 2**18  # A larger body is parsed in a thread, so that it delays no tokens.
MAX_SCHEMA_DEPTH = 100

# These fields have no effect on this server, so they are accepted and dropped.
_IGNORED_FIELDS = {
    *("metadata", "store", "service_tier", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_control"),
    *("return_token_ids", "include_obfuscation", "parsed", "prompt_cache_breakpoint"),
}
# These fields are dropped when they have a value that turns their feature off.
_OFF_VALUES: dict[str, tuple[object, ...]] = {
    "best_of": (1,),
    "echo": (False,),
    "suffix": ("",),
    "logprobs": (False,),
    "logit_bias": ({},),
    "tools": ([],),
    "functions": ([],),
    "annotations": ([],),
    "function_call": ("none", "auto"),
    "modalities": (["text"],),
}


class ApiModel(BaseModel):
    # Any constraint on strings makes pydantic refuse a lone surrogate and name its field.
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, str_min_length=0)

    @model_validator(mode="before")
    @classmethod
    def _drop_ignored(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if not _is_ignored(name, value)}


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
    if problem.kind != "extra_forbidden":
        return ApiError(400, problem.sentence, param=place)
    off_values = _OFF_VALUES.get(problem.path[-1])
    exception = f", other than as {orjson.dumps(off_values[0]).decode()}" if off_values else ""
    return ApiError(400, f"{place} is not supported{exception}.", param=place)


def _is_ignored(name: str, value: object) -> bool:
    # The type matters, since "logprobs": 0 equals False but asks for the sampled tokens' logprobs.
    is_off = any(value == off and type(value) is type(off) for off in _OFF_VALUES.get(name, ()))
    return value is None or name in _IGNORED_FIELDS or is_off
