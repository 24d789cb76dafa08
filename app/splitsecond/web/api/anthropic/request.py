"""The body of a Messages request. It becomes a chat request, whose limits it therefore shares."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, model_validator

from splitsecond.protocol.events import Fault
from splitsecond.protocol.model import NO_PICTURES
from splitsecond.protocol.overflow import overflow_in
from splitsecond.protocol.request import Request
from splitsecond.protocol.sampling_params import ReasoningEffort, SamplingParams
from splitsecond.web.api.anthropic.messages import InputMessage, SystemBlocks
from splitsecond.web.api.anthropic.parts import (
    BAD_PICTURE,
    MAX_PDFS,
    DocumentBlock,
    ImageBlock,
    parts_of,
    walk,
)
from splitsecond.web.api.completions.request import MAX_PICTURES, ChatCompletionRequest
from splitsecond.web.api.completions.translation import CHAT_ONLY_FIELDS, errors_renamed
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import CheckedSchema, OpenModel
from splitsecond.web.api.generation import GenerationRequest, JsonObject
from splitsecond.web.api.unsupported_fields import REQUEST_FIELDS, CheckedModel
from splitsecond.web.api.validators import ToolName

WholeTokens = Annotated[int, Field(ge=0, lt=2**31)]

# The keys are a chat request's names for the fields that have others here.
_OWN_NAMES = {"stop": "stop_sequences", "response_format": "output_config.format"}
_THINKING = {"enabled": True, "disabled": False, "adaptive": None, "between_tools": None}
_CHAT_FIELDS = {*ChatCompletionRequest.model_fields, "repetition_penalty"}
_UNSUPPORTED = {
    **{name: off for name, off in REQUEST_FIELDS.items() if name not in _CHAT_FIELDS},
    **CHAT_ONLY_FIELDS,
    "stop": ([],),
    "parallel_tool_calls": (True,),
    "top_logprobs": (0,),
}


class MessagesTool(OpenModel):
    """A client's own tool. Any other type is one that Anthropic defines, and is passed over."""

    type: str = "custom"
    name: ToolName | None = None
    description: str = ""
    input_schema: CheckedSchema | None = None
    strict: bool = False

    @model_validator(mode="after")
    def _check_custom(self) -> "MessagesTool":
        if self.is_custom and (self.name is None or self.input_schema is None):
            raise ValueError("a tool needs a name and an input_schema")
        return self

    @property
    def is_custom(self) -> bool:
        return self.type == "custom"

    def passed_over(self) -> Iterator[str]:
        yield from super().passed_over() if self.is_custom else [f"type={self.type}"]

    def to_chat(self) -> JsonObject:
        function = self.model_dump(include={"name", "description", "strict"})
        return {"type": "function", "function": function | {"parameters": self.input_schema}}


class MessagesToolChoice(OpenModel):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False

    def to_chat(self) -> str | JsonObject:
        if self.type == "tool":
            return {"type": "function", "function": {"name": self.name}}
        return "required" if self.type == "any" else self.type


class ThinkingConfig(OpenModel):
    type: str = "adaptive"
    budget_tokens: WholeTokens | None = None

    def passed_over(self) -> Iterator[str]:
        yield from super().passed_over()
        if self.type not in _THINKING:
            yield f"type={self.type}"


class OutputFormat(OpenModel):
    type: Literal["json_schema"]
    definition: CheckedSchema = Field(alias="schema")


class OutputConfig(OpenModel):
    effort: ReasoningEffort | None = None
    format: OutputFormat | None = None


class RequestMetadata(OpenModel):
    user_id: Annotated[str, Field(max_length=1000)] = ""


class CountTokensRequest(GenerationRequest):
    # These undeclared fields are read and checked as a chat completion's.
    chat_extras: ClassVar[set[str]] = {"chat_template_kwargs"}

    messages: Annotated[list[InputMessage], Field(min_length=1)]
    system: SystemBlocks = Field(default_factory=list)
    tools: list[MessagesTool] = Field(default_factory=list)
    tool_choice: MessagesToolChoice = MessagesToolChoice()
    thinking: ThinkingConfig = ThinkingConfig()
    output_config: OutputConfig = OutputConfig()
    output_format: OutputFormat | None = None  # This is the beta's name for `output_config.format`.

    def passed_over(self) -> Iterator[str]:
        return (name for name in super().passed_over() if name not in self.chat_extras)

    async def to_request(self, request_id: str) -> Request:
        placed = await self._chat_messages()
        fields = self._chat_fields() | {"messages": [message for _, message in placed]}
        names = _OWN_NAMES | {f"messages.{n}": place for n, (place, _) in enumerate(placed)}
        with errors_renamed(names):
            request = await ChatCompletionRequest.model_validate(fields).to_request(request_id)
        reasoning = SamplingParams(
            thinking=_THINKING.get(self.thinking.type),
            reasoning_effort=self.output_config.effort,
            reasoning_budget=self.thinking.budget_tokens,
        )
        return replace(request, options=request.options.over(reasoning))

    def refusal(self, reason: str, fault: Fault | None) -> ApiError:
        overflow = overflow_in(reason)
        if overflow and overflow.size:
            # Claude Code reads both numbers from this wording, and shortens its history.
            size, limit = overflow
            return ApiError(400, f"prompt is too long: {size} tokens > {limit} maximum")
        if reason == NO_PICTURES:
            return ApiError(400, f"{BAD_PICTURE}. {reason}")
        starts = {
            "length": "prompt is too long",
            "prompt": "messages",
            "constraint": "output_config.format",
            "tools": "tools",
        }
        return ApiError(400, f"{starts[fault]}: {reason}" if fault else reason)

    def _chat_fields(self) -> JsonObject:
        choice = self.tool_choice
        if choice.type == "tool" and any(
            tool.name == choice.name and not tool.is_custom for tool in self.tools
        ):
            raise ApiError(400, f"tool_choice asks for {choice.name}, which this server lacks.")
        output = self.output_config.format or self.output_format
        extras = (self.model_extra or {}).items()
        return {
            **{name: value for name, value in extras if name in self.chat_extras},
            "continue_final_message": self._has_prefill(),
            "tools": [tool.to_chat() for tool in self.tools if tool.is_custom],
            "tool_choice": choice.to_chat(),
            "parallel_tool_calls": not choice.disable_parallel_tool_use,
            "response_format": output and {"type": "json_schema", "schema": output.definition},
        }

    def _has_prefill(self) -> bool:
        *earlier, last = self.messages
        if last.role == "assistant" and (last.calls or not earlier):
            need = "its tools' results after it" if last.calls else "a user's message before it"
            raise ApiError(400, f"messages.{len(earlier)} needs {need}.")
        return last.role == "assistant"

    async def _chat_messages(self) -> list[tuple[str, JsonObject]]:
        """Return the chat's messages, each after the place in this request that it comes from."""
        self._require_few_files()
        system = {"role": "system", "content": await parts_of(self.system, None)}
        placed: list[tuple[str, JsonObject]] = [("system", system)] if self.system else []
        for index, message in enumerate(self.messages):
            path = f"messages.{index}"
            placed += [(path, fields) for fields in await message.to_chat(path)]
        return placed

    def _require_few_files(self) -> None:
        """Count the files before any is read."""
        blocks = [block for message in self.messages for block in walk(message.content)]
        pictures = sum(isinstance(block, ImageBlock) for block in blocks)
        pdfs = sum(isinstance(block, DocumentBlock) and block.is_pdf for block in blocks)
        if pictures > MAX_PICTURES or pdfs > MAX_PDFS:
            raise ApiError(400, f"A request may have {MAX_PICTURES} pictures and {MAX_PDFS} PDFs.")


class MessagesRequest(CountTokensRequest, CheckedModel):
    unsupported = _UNSUPPORTED
    refuses_misspellings = False  # A field of Claude Code's next release may look like one.
    chat_extras = _CHAT_FIELDS - {*_UNSUPPORTED, "user", "stream_options"}

    max_tokens: WholeTokens
    stop_sequences: list[str] | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    metadata: RequestMetadata = RequestMetadata()

    def _chat_fields(self) -> JsonObject:
        return {
            **super()._chat_fields(),
            **self.model_dump(include={"temperature", "top_k", "top_p"}),
            # A limit of 0 asks only to fill the cache, but an engine makes at least one token.
            "max_tokens": self.max_tokens or 1,
            "stop": self.stop_sequences or None,
            "user": self.metadata.user_id,
        }
