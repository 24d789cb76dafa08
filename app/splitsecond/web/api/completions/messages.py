"""A chat request's messages and tools in OpenAI's format, and their conversion to the engine's."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import orjson
from pydantic import BeforeValidator, Field, WrapValidator, model_validator
from pydantic_core import ValidationError

from splitsecond.attachments.picture import picture_from_url
from splitsecond.protocol.request import InlineImage, Message, Tool, ToolCall
from splitsecond.timeline.reasoning import CLOSING, OPENING
from splitsecond.web.api.fields import CheckedSchema
from splitsecond.web.api.unsupported_fields import MESSAGE_FIELDS, CheckedModel
from splitsecond.web.api.validators import CalledName, ToolName, text_or_list, text_part


def _as_url(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


class ImageUrl(CheckedModel):
    url: str


class ContentPart(CheckedModel):
    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: Annotated[ImageUrl | None, BeforeValidator(_as_url)] = None

    @model_validator(mode="after")
    def _check_content(self) -> "ContentPart":
        if self.model_fields_set & {"text", "image_url"} != {self.type}:
            raise ValueError(f"a part of this type has {self.type}, and nothing else")
        return self


class FunctionCall(CheckedModel):
    name: CalledName
    arguments: str = ""  # This may be any text, since a call that was cut off comes back as it was.


class ToolCallParam(CheckedModel):
    id: str = ""
    type: Literal["function"] = "function"
    function: FunctionCall

    def to_call(self) -> ToolCall:
        return ToolCall(self.function.name, self.function.arguments or "{}", self.id)


class ChatMessage(CheckedModel):
    unsupported = MESSAGE_FIELDS

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[ContentPart] | None, text_or_list("parts", text_part)] = None
    reasoning_content: str = ""
    reasoning: str = ""  # This is Ollama's and vLLM's name. Some clients send both.
    tool_calls: list[ToolCallParam] = Field(default_factory=list)
    tool_call_id: str = ""

    @model_validator(mode="after")
    def _check_role(self) -> "ChatMessage":
        if self.content is None and self.role != "assistant":
            raise ValueError("content is required")
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only the assistant has tool_calls")
        if self.tool_call_id and self.role != "tool":
            raise ValueError("only a tool's message has tool_call_id")
        if self.picture_count and self.role not in ("user", "tool"):
            raise ValueError("only a user's or a tool's message has pictures")
        return self

    @property
    def picture_count(self) -> int:
        return sum(part.type == "image_url" for part in self.content or ())

    @property
    def characters(self) -> int:
        texts = (part.text or "" for part in self.content or ())
        calls = (call.id + call.function.name + call.function.arguments for call in self.tool_calls)
        return sum(map(len, (*texts, *calls, self.tool_call_id, self._reasoning)))

    @property
    def _reasoning(self) -> str:
        return (self.reasoning_content or self.reasoning) if self.role == "assistant" else ""

    async def to_message(self) -> Message:
        """Join the text and decode the pictures. Raise `RefusalError` if a picture is bad."""
        text = ""
        pictures = []
        follows_text = False
        for part in self.content or ():
            if part.image_url:
                picture = await picture_from_url(part.image_url.url)
                pictures.append(InlineImage(picture.url, len(text)))
            else:
                text += ("\n" if follows_text else "") + (part.text or "")
            follows_text = not part.image_url
        calls = tuple(call.to_call() for call in self.tool_calls)
        role = "system" if self.role == "developer" else self.role
        return Message(role, text, tuple(pictures), calls, self.tool_call_id, self._reasoning)


def as_prefix(message: Message) -> str:
    """Return an unfinished reply as the model's text. Without content, its reasoning is open."""
    if not message.reasoning:
        return message.content
    answer = CLOSING + message.content if message.content else ""
    return OPENING + message.reasoning + answer


class FunctionDefinition(CheckedModel):
    name: ToolName
    description: str = ""
    parameters: CheckedSchema = Field(default_factory=lambda: {"type": "object", "properties": {}})
    strict: bool = False


class ToolDefinition(CheckedModel):
    type: Literal["function"]
    function: FunctionDefinition

    @property
    def characters(self) -> int:
        return len(self.function.description) + len(orjson.dumps(self.function.parameters))

    def to_tool(self) -> Tool:
        function = self.function
        return Tool(function.name, function.description, function.parameters, function.strict)


class FunctionName(CheckedModel):
    name: str


class NamedToolChoice(CheckedModel):
    type: Literal["function"]
    function: FunctionName


def _check_tool_choice(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        raise ValueError('give "auto", "none", "required", or one function by its name') from error


ToolChoice = Annotated[
    Literal["auto", "none", "required"] | NamedToolChoice, WrapValidator(_check_tool_choice)
]
