"""Reading a request's JSON, so that no field that could change the answer is ever ignored."""

from typing import Annotated, Any, TypeVar

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from starlette.requests import Request

from splitsecond.web.api.errors import ApiError
from splitsecond.web.http import body_within

MAX_BODY_BYTES = 32 * 2**20
MAX_SCHEMA_DEPTH = 100

_WITHOUT_EFFECT = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_control"),
    *("parallel_tool_calls", "return_token_ids", "include_obfuscation", "reasoning_content"),
    "parsed",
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
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_idle_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if not _is_idle(name, value)}


def _shallow(value: Any, room: int = MAX_SCHEMA_DEPTH) -> Any:
    if isinstance(value, dict | list):
        if not room:
            raise ValueError(f"it is nested more than {MAX_SCHEMA_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _shallow(item, room - 1)
    return value


Schema = Annotated[dict[str, Any], AfterValidator(lambda schema: _shallow(schema))]
Body = TypeVar("Body", bound=Fields)


async def read(request: Request, kind: type[Body]) -> Body:
    data = await body_within(request, MAX_BODY_BYTES, "The request")
    try:
        return kind.model_validate(orjson.loads(data))
    except orjson.JSONDecodeError as error:
        raise ApiError(400, f"The request is not JSON: {error}.") from error
    except ValidationError as error:
        raise explained(error) from error


def explained(error: ValidationError) -> ApiError:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    if not place:
        return ApiError(400, "The request must be a JSON object.")
    if problem["type"] != "extra_forbidden":
        return ApiError(
            400, f"{place}: {problem['msg'].removeprefix('Value error, ')}.", param=place
        )
    idle = _WHEN_OFF.get(str(problem["loc"][-1]))
    but = f", other than as {orjson.dumps(idle[0]).decode()}" if idle else ""
    return ApiError(400, f"{place} is not supported{but}.", param=place)


def _is_idle(name: str, value: object) -> bool:
    # By type too: for a raw completion, "logprobs": 0 asks for the chosen tokens' own.
    is_off = any(value == off and type(value) is type(off) for off in _WHEN_OFF.get(name, ()))
    return value is None or name in _WITHOUT_EFFECT or is_off
