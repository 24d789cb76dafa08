"""The forms of `tool_choice`."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import WrapValidator

from splitsecond.validation import quoted
from splitsecond.web.api.fields import OpenModel
from splitsecond.web.api.responses.tools import FlatTool

_MODES = ("auto", "none", "required")


class ToolReference(OpenModel):
    type: str
    name: str = ""
    namespace: str | None = None


class ForcedTool(ToolReference):
    mode: ClassVar[str] = "required"

    type: Literal["function", "custom"]  # No other type of tool can be forced here.
    name: str


class AllowedTools(OpenModel):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"] = "auto"
    tools: list[ToolReference]


def _validate(choice: Any, _: Callable[[Any], Any]) -> Any:
    if isinstance(choice, dict):
        model = AllowedTools if choice.get("type") == "allowed_tools" else ForcedTool
        return model.model_validate(choice)
    if choice not in _MODES:
        raise ValueError(f'give "auto", "none", "required" or an object, not {quoted(choice)}')
    return choice


ResponsesToolChoice = Annotated[
    Literal["auto", "none", "required"] | ForcedTool | AllowedTools, WrapValidator(_validate)
]


def chosen(choice: ResponsesToolChoice, tools: list[FlatTool]) -> list[FlatTool]:
    """Return the tools that the choice names, or all of them if it is only a mode."""
    if isinstance(choice, str):
        return tools
    references = choice.tools if isinstance(choice, AllowedTools) else [choice]
    keys = {(entry.type, entry.name or entry.type, entry.namespace) for entry in references}
    top_level = {(tool.type, tool.name) for tool in tools if not tool.namespace}
    return [
        tool
        for tool in tools
        if (tool.type, tool.name, tool.namespace) in keys
        or ("namespace", tool.namespace, None) in keys
        # A name alone finds a tool in a namespace, unless a tool outside one has that name.
        or ((tool.type, tool.name, None) in keys and (tool.type, tool.name) not in top_level)
    ]
