"""The validators that more than one protocol's bodies use."""

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, WrapValidator

from splitsecond.protocol.request import TOOL_NAME_PATTERN
from splitsecond.validation import quoted
from splitsecond.web.api.fields import OpenModel

TokenId = Annotated[int, Field(ge=0, lt=2**31)]
ToolName = Annotated[str, Field(pattern=f"^{TOOL_NAME_PATTERN}$")]
CalledName = Annotated[str, Field(min_length=1)]  # A remote model may have made up any name.

_OBJECT = TypeAdapter(dict[str, Any])


def _as_json(given: Any) -> str:
    arguments = _OBJECT.validate_python(given, strict=True)
    try:
        # Unlike orjson, json keeps any integer.
        return json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode().decode()
    except ValueError as error:
        raise ValueError("it holds NaN, infinity or half of a surrogate pair") from error


ObjectAsJson = Annotated[str, PlainValidator(_as_json)]


def by_type(models: Mapping[Any, type[OpenModel]], other: type[OpenModel]) -> WrapValidator:
    """Choose each entry's model. A tagged union has no default, and adds its tag to each path."""

    def validate(entry: Any, _: Callable[[Any], Any]) -> OpenModel:
        tag = entry.get("type") if isinstance(entry, dict) else None
        model = models.get(tag, other) if isinstance(tag, str | None) else other
        return model.model_validate(entry)

    return WrapValidator(validate)


def text_or_list(entries: str, as_entry: Callable[[str], object]) -> BeforeValidator:
    """Let text stand for a list of one entry. An error calls the list's members `entries`."""

    def validate(given: Any) -> Any:
        if not isinstance(given, str | list):
            raise ValueError(f"give text or a list of {entries}, not {quoted(given)}")
        return [as_entry(given)] if isinstance(given, str) else given

    return BeforeValidator(validate)


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
