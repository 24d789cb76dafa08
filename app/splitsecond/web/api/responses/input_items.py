"""The items of a request's `input`, and the chat messages that they add up to."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import Field, model_validator

from splitsecond.web.api.completions.messages import (
    ChatMessage,
    ContentPart,
    FunctionCall,
    ImageUrl,
    ToolCallParam,
)
from splitsecond.web.api.fields import OpenModel
from splitsecond.web.api.responses.tools import (
    TOOL_SEARCH,
    ResponsesTool,
    flat_name,
    flatten,
)
from splitsecond.web.api.validators import (
    CalledName,
    ObjectAsJson,
    by_type,
    text_or_list,
    text_part,
)

# Clients keep `encrypted_content` without reading it. Ours is this prefix and the reasoning.
PLAIN_REASONING = "plain:"
NOTHING_STORED = "this server stores nothing, so send the whole conversation in input"

_NO_FILES = "this server reads no files. Send text as input_text, or a picture's data URL"
_NO_COMPACTION = "only OpenAI's servers compact a conversation, or can read one that they compacted"
_REFUSED_ITEMS = {
    "item_reference": NOTHING_STORED,
    "compaction": _NO_COMPACTION,
    "compaction_trigger": _NO_COMPACTION,
}
_PART_FIELDS = {"input_image": "image_url", "refusal": "refusal"}


class InputPart(OpenModel):
    type: Literal["input_text", "output_text", "text", "refusal", "input_image", "input_file"]
    text: str = ""
    refusal: str = ""
    image_url: str = ""

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        if self.type == "input_file" or "file_id" in self.model_fields_set:
            raise ValueError(_NO_FILES)
        if (field := _PART_FIELDS.get(self.type, "text")) not in self.model_fields_set:
            raise ValueError(f"a part of this type needs {field}")
        return self

    def to_part(self) -> ContentPart:
        if self.type == "input_image":
            return ContentPart(type="image_url", image_url=ImageUrl(url=self.image_url))
        return ContentPart(type="text", text=self.text or self.refusal)


Parts = Annotated[list[InputPart], text_or_list("parts", text_part)]


class InputItem(OpenModel):
    type: str = "message"
    id: str = ""
    status: str = ""

    def to_message(self) -> ChatMessage | None:
        return None


class OtherItem(InputItem):
    """An item that is passed over, such as the record of a hosted tool's call."""

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if reason := _REFUSED_ITEMS.get(self.type):
            raise ValueError(reason)
        return self

    def passed_over(self) -> Iterator[str]:
        yield self.type


class MessageItem(InputItem):
    role: Literal["system", "developer", "user", "assistant"]
    content: Parts

    @model_validator(mode="before")
    @classmethod
    def _refuse_reference(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() - {"type"} == {"id"}:
            raise ValueError(NOTHING_STORED)  # A reference may leave out its type too.
        return given

    @model_validator(mode="after")
    def _check_pictures(self) -> Self:
        if self.role != "user" and any(part.type == "input_image" for part in self.content):
            raise ValueError("only a user's message or a tool's output has pictures")
        return self

    def to_message(self) -> ChatMessage:
        role = "system" if self.role == "developer" else self.role
        return ChatMessage(role=role, content=[part.to_part() for part in self.content])


class ReasoningPart(OpenModel):
    type: str = ""
    text: str


class ReasoningItemParam(InputItem):
    content: list[ReasoningPart] = Field(default_factory=list)
    summary: list[ReasoningPart] = Field(default_factory=list)
    encrypted_content: str = ""

    def passed_over(self) -> Iterator[str]:
        yield from super().passed_over()
        if self.encrypted_content and not self._plain:
            yield "encrypted_content"

    @property
    def _plain(self) -> str:
        is_ours = self.encrypted_content.startswith(PLAIN_REASONING)
        return self.encrypted_content.removeprefix(PLAIN_REASONING) if is_ours else ""

    def to_message(self) -> ChatMessage | None:
        content = "".join(part.text for part in self.content)
        text = content or self._plain or "\n\n".join(part.text for part in self.summary)
        return ChatMessage(role="assistant", reasoning_content=text) if text else None


class _NamedCall(InputItem):
    call_id: str = ""
    name: CalledName
    namespace: str = ""

    def _with_arguments(self, arguments: str) -> ChatMessage:
        name = flat_name(self.namespace, self.name)
        call = ToolCallParam(id=self.call_id, function=FunctionCall(name=name, arguments=arguments))
        return ChatMessage(role="assistant", tool_calls=[call])


class FunctionCallItem(_NamedCall):
    arguments: str

    def to_message(self) -> ChatMessage:
        return self._with_arguments(self.arguments)


class CustomCallItem(_NamedCall):
    input: str

    def to_message(self) -> ChatMessage:
        return self._with_arguments(orjson.dumps({"input": self.input}).decode())


class ToolSearchCallItem(_NamedCall):
    name: CalledName = TOOL_SEARCH
    execution: str = ""
    arguments: ObjectAsJson = "{}"

    def to_message(self) -> ChatMessage:
        return self._with_arguments(self.arguments)


class CallOutputItem(InputItem):
    call_id: str = ""
    output: Parts

    def to_message(self) -> ChatMessage:
        content = [part.to_part() for part in self.output]
        return ChatMessage(role="tool", content=content, tool_call_id=self.call_id)


class AdditionalToolsItem(InputItem):
    role: str = ""
    tools: list[ResponsesTool]


class ToolSearchOutputItem(AdditionalToolsItem):
    call_id: str = ""
    execution: str = ""

    def to_message(self) -> ChatMessage:
        names = ", ".join(tool.function.name for tool in flatten(self.tools))
        text = f"These tools can now be called: {names}" if names else "No tool was found."
        content = [ContentPart(type="text", text=text)]
        return ChatMessage(role="tool", content=content, tool_call_id=self.call_id)


_ITEMS: dict[str | None, type[OpenModel]] = {
    None: MessageItem,
    "message": MessageItem,
    "reasoning": ReasoningItemParam,
    "function_call": FunctionCallItem,
    "function_call_output": CallOutputItem,
    "custom_tool_call": CustomCallItem,
    "custom_tool_call_output": CallOutputItem,
    "tool_search_call": ToolSearchCallItem,
    "tool_search_output": ToolSearchOutputItem,
    "additional_tools": AdditionalToolsItem,
}


InputItems = Annotated[
    list[Annotated[InputItem, by_type(_ITEMS, OtherItem)]],
    text_or_list("items", lambda text: {"role": "user", "content": text}),
]


def to_messages(items: Iterable[tuple[str, InputItem]]) -> dict[str, ChatMessage]:
    """Return the chat's messages, each under the place in the request where it starts.

    A reply was one turn when the model wrote it, so its items must be one message again, or the
    prompt would not extend the last. Many templates take only one system message at the start.
    """
    placed = ((place, message) for place, item in items if (message := item.to_message()))
    messages: dict[str, ChatMessage] = {}
    for role, group in groupby(placed, lambda entry: entry[1].role):
        run = dict(group)
        if role == "assistant" or (role == "system" and not messages):
            run = {next(iter(run)): _joined(list(run.values()))}
        messages |= run
    return messages


def _joined(run: list[ChatMessage]) -> ChatMessage:
    return ChatMessage(
        role=run[0].role,
        content=[part for message in run for part in message.content or ()],
        reasoning_content="\n\n".join(filter(None, (m.reasoning_content for m in run))),
        tool_calls=[call for message in run for call in message.tool_calls],
    )
