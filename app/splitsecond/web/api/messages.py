"""A chat request's messages and tools in OpenAI's format, and their conversion to the engine's."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import orjson
from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, model_validator
from pydantic_core import ValidationError, from_json

from splitsecond.attachments.picture import picture_from_url
from splitsecond.protocol.request import TOOL_NAME_PATTERN, InlineImage, Message, Tool, ToolCall
from splitsecond.timeline.reasoning import CLOSING, OPENING
from splitsecond.validation import quoted
from splitsecond.web.api.fields import ApiModel, CheckedSchema

ToolName = Annotated[str, Field(pattern=f"^{TOOL_NAME_PATTERN}$")]


def _as_parts(content: Any) -> Any:
    if not isinstance(content, str | list):
        raise ValueError(f"give text or a list of parts, not {quoted(content)}")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_url(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


def _check_arguments(text: str) -> str:
    try:
        arguments = from_json(text or "{}")
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from error
    if not isinstance(arguments, dict):
        raise ValueError(f"give a JSON object as text, not {quoted(arguments)}")
    return text or "{}"


class ImageUrl(ApiModel):
    url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"  # The model's projector decides.


class ContentPart(ApiModel):
    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: Annotated[ImageUrl | None, BeforeValidator(_as_url)] = None

    @model_validator(mode="after")
    def _check_content(self) -> "ContentPart":
        if self.model_fields_set != {"type", self.type}:
            raise ValueError(f"a part of this type has {self.type}, and nothing else")
        return self


class FunctionCall(ApiModel):
    name: ToolName
    arguments: Annotated[str, AfterValidator(_check_arguments)]
    parsed_arguments: Any = None  # The openai client adds this field.


class ToolCallParam(ApiModel):
    id: str = ""
    type: Literal["function"] = "function"
    function: FunctionCall
    index: int = 0  # Clients copy this field from a streamed reply.


class ChatMessage(ApiModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[ContentPart] | None, BeforeValidator(_as_parts)] = None
    reasoning_content: str = ""
    reasoning: str = ""  # This is Ollama's and vLLM's name. Some clients send both.
    tool_calls: list[ToolCallParam] = Field(default_factory=list)
    tool_call_id: str = ""
    name: str | None = None  # Agent frameworks name every message, but no template shows names.

    @model_validator(mode="after")
    def _check_role(self) -> "ChatMessage":
        if self.content is None and self.role != "assistant":
            raise ValueError("content is required")
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only the assistant has tool_calls")
        if self.tool_call_id and self.role != "tool":
            raise ValueError("only a tool's message has tool_call_id")
        if self.picture_count and self.role != "user":
            raise ValueError("only a user's message has pictures")
        return self

    @property
    def picture_count(self) -> int:
        return sum(part.type == "image_url" for part in self.content or ())

    @property
    def characters(self) -> int:
        texts = (part.text or "" for part in self.content or ())
        calls = (call.id + call.function.arguments for call in self.tool_calls)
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
        calls = (ToolCall(c.function.name, c.function.arguments, c.id) for c in self.tool_calls)
        role = "system" if self.role == "developer" else self.role
        return Message(
            role, text, tuple(pictures), tuple(calls), self.tool_call_id, self._reasoning
        )


def as_prefix(message: Message) -> str:
    """Return an unfinished reply as the model's text. Without content, its reasoning is open."""
    if not message.reasoning:
        return message.content
    answer = CLOSING + message.content if message.content else ""
    return OPENING + message.reasoning + answer


class FunctionDefinition(ApiModel):
    name: ToolName
    description: str = ""
    parameters: CheckedSchema = Field(default_factory=lambda: {"type": "object", "properties": {}})
    strict: bool = True  # The schema is always enforced.


class ToolDefinition(ApiModel):
    type: Literal["function"]
    function: FunctionDefinition

    @property
    def characters(self) -> int:
        return len(self.function.description) + len(orjson.dumps(self.function.parameters))

    def to_tool(self) -> Tool:
        return Tool(self.function.name, self.function.description, self.function.parameters)


class FunctionName(ApiModel):
    name: str


class NamedToolChoice(ApiModel):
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
