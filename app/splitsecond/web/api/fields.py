"""Reading a request's JSON, so that no field that could change the answer is ever ignored."""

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
SMALL_BODY_BYTES = 2**18  # reading a larger one would hold up other clients' tokens
MAX_SCHEMA_DEPTH = 100

_WITHOUT_EFFECT = {
    *("metadata", "store", "service_tier", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_control"),
    *("parallel_tool_calls", "return_token_ids", "include_obfuscation", "reasoning_content"),
    *("parsed", "prompt_cache_breakpoint"),
}
# Features that are not here, each with the values that ask for nothing.
_WHEN_OFF: dict[str, tuple[object, ...]] = {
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


class Fields(BaseModel):
    # Any rule for text makes it refuse half of a surrogate pair, and say where that is.
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, str_min_length=0)

    @model_validator(mode="before")
    @classmethod
    def _without_idle_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if not _is_idle(name, value)}


def _require_shallow(value: Any, room: int = MAX_SCHEMA_DEPTH) -> None:
    if isinstance(value, dict | list):
        if not room:
            raise ValueError(f"it is nested more than {MAX_SCHEMA_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _require_shallow(item, room - 1)


def _plain_json(schema: dict[str, Any]) -> Any:
    _require_shallow(schema)
    try:
        return orjson.loads(json.dumps(schema))
    except orjson.JSONDecodeError as error:
        raise ValueError("it holds NaN, infinity or half of a surrogate pair") from error


CheckedSchema = Annotated[dict[str, Any], AfterValidator(_plain_json)]
Body = TypeVar("Body", bound=Fields)


async def read(request: Request, kind: type[Body]) -> Body:
    async with reading(request, kind) as body:
        return body


@asynccontextmanager
async def reading(request: Request, kind: type[Body]) -> AsyncIterator[Body]:
    """A large body counts against the limit of those in memory until the block ends."""
    async with read_body(request, MAX_BODY_BYTES, "The request") as data:
        is_large = len(data) > SMALL_BODY_BYTES
        yield await asyncio.to_thread(_parsed, data, kind) if is_large else _parsed(data, kind)


def _parsed(data: bytes, kind: type[Body]) -> Body:
    require_few_values(data, "The request")
    try:
        # Unlike orjson, it passes NaN and lone surrogates on, to be refused with their field.
        return kind.model_validate(json.loads(data))
    except ValidationError as error:
        raise explained(error) from error
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The request is not JSON: {error}.") from error


def explained(error: ValidationError) -> ApiError:
    problem = Problem.first_in(error)
    if not (place := problem.place):
        return ApiError(400, "The request must be a JSON object, with text for its keys.")
    if problem.kind != "extra_forbidden":
        return ApiError(400, problem.sentence, param=place)
    idle = _WHEN_OFF.get(problem.path[-1])
    but = f", other than as {orjson.dumps(idle[0]).decode()}" if idle else ""
    return ApiError(400, f"{place} is not supported{but}.", param=place)


def _is_idle(name: str, value: object) -> bool:
    # By type too: for a raw completion, "logprobs": 0 asks for the chosen tokens' own.
    is_off = any(value == off and type(value) is type(off) for off in _WHEN_OFF.get(name, ()))
    return value is None or name in _WITHOUT_EFFECT or is_off
