"""A request's tools. The model sees each as a plain function, whatever its type and namespace."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from splitsecond.protocol.request import TOOL_NAME_PATTERN
from splitsecond.web.api.completions.messages import FunctionDefinition
from splitsecond.web.api.fields import CheckedSchema, OpenModel
from splitsecond.web.api.validators import ToolName, by_type

ToolType = Literal["function", "custom", "tool_search"]

TOOL_SEARCH = "tool_search"

_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as text."}},
    "required": ["input"],
    "additionalProperties": False,
}


def flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


@dataclass(frozen=True)
class FlatTool:
    """The function that the model sees, and the tool that the client knows it as."""

    function: FunctionDefinition
    type: ToolType
    name: str
    namespace: str | None = None


class HostedTool(OpenModel):
    """A tool that only OpenAI's servers or models have, such as `web_search`."""

    type: str

    def passed_over(self) -> Iterator[str]:
        yield self.type

    def flattened(self) -> list[FlatTool]:
        return []


class FunctionToolParam(FunctionDefinition):
    type: Literal["function"]

    def flattened(self) -> list[FlatTool]:
        return [FlatTool(self, "function", self.name)]


class CustomFormat(OpenModel):
    type: Literal["text", "grammar"]
    syntax: str = ""
    definition: str = ""


class CustomToolParam(OpenModel):
    """A tool that takes free text, which the model writes as a function's only argument."""

    type: Literal["custom"]
    name: ToolName
    description: str = ""
    format: CustomFormat | None = None

    def flattened(self) -> list[FlatTool]:
        description = self.description
        if (form := self.format) and form.definition:
            description += (
                f"\n\nThe input must match this {form.syntax} grammar:\n{form.definition}"
            )
        function = FunctionDefinition(
            name=self.name, description=description.lstrip(), parameters=_CUSTOM_PARAMETERS
        )
        return [FlatTool(function, "custom", self.name)]


class ToolSearchParam(OpenModel):
    """A search among the tools that a client holds back. Codex may keep MCP tools behind it."""

    type: Literal["tool_search"]
    execution: Literal["client", "server"] = "server"
    description: str = ""
    parameters: CheckedSchema = Field(default_factory=lambda: {"type": "object"})

    def passed_over(self) -> Iterator[str]:
        return super().passed_over() if self.execution == "client" else iter([self.type])

    def flattened(self) -> list[FlatTool]:
        function = FunctionDefinition(
            name=TOOL_SEARCH, description=self.description, parameters=self.parameters
        )
        return [FlatTool(function, self.type, TOOL_SEARCH)] if self.execution == "client" else []


_MEMBERS: dict[str | None, type[OpenModel]] = {
    "function": FunctionToolParam,
    "custom": CustomToolParam,
}
_Member = Annotated[FunctionToolParam | CustomToolParam | HostedTool, by_type(_MEMBERS, HostedTool)]


class NamespaceParam(OpenModel):
    type: Literal["namespace"]
    name: ToolName
    description: str = ""
    tools: list[_Member]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for tool in flatten(self.tools):
            if not re.fullmatch(TOOL_NAME_PATTERN, flat_name(self.name, tool.name)):
                raise ValueError(f"the name {tool.name} is too long together with its namespace")
        return self

    def flattened(self) -> list[FlatTool]:
        """Give the namespace's description to its first tool only, since it may be long."""
        tools: list[FlatTool] = []
        for tool in flatten(self.tools):
            texts = ("" if tools else self.description, tool.function.description)
            changes = {
                "name": flat_name(self.name, tool.name),
                "description": "\n\n".join(filter(None, texts)),
            }
            function = tool.function.model_copy(update=changes)
            tools.append(replace(tool, function=function, namespace=self.name))
        return tools


ResponsesTool = Annotated[
    FunctionToolParam | CustomToolParam | NamespaceParam | ToolSearchParam | HostedTool,
    by_type(_MEMBERS | {"namespace": NamespaceParam, "tool_search": ToolSearchParam}, HostedTool),
]


def flatten(tools: Iterable[ResponsesTool]) -> list[FlatTool]:
    return [flat for tool in tools for flat in tool.flattened()]


def echoed(tools: Iterable[ResponsesTool]) -> list[dict[str, Any]]:
    """Return the tools that the model was given, as a response repeats them."""
    return [_echoed(tool) for tool in tools if tool.flattened()]


def _echoed(tool: ResponsesTool) -> dict[str, Any]:
    fields = tool.model_dump(exclude={"tools", *(tool.model_extra or ())})
    return fields | {"tools": echoed(tool.tools)} if isinstance(tool, NamespaceParam) else fields
