"""The body of a request. It is rewritten as a chat completion's, which has the limits."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from splitsecond.protocol.events import Fault
from splitsecond.protocol.request import Request
from splitsecond.protocol.sampling_params import ReasoningEffort
from splitsecond.web.api.completions.messages import ToolDefinition
from splitsecond.web.api.completions.request import ChatCompletionRequest
from splitsecond.web.api.completions.translation import CHAT_ONLY_FIELDS, errors_renamed, renamed
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import CheckedSchema, OpenModel
from splitsecond.web.api.generation import GenerationRequest, JsonObject
from splitsecond.web.api.responses.input_items import (
    NOTHING_STORED,
    AdditionalToolsItem,
    InputItem,
    InputItems,
    MessageItem,
    to_messages,
)
from splitsecond.web.api.responses.tool_choice import (
    AllowedTools,
    ForcedTool,
    ResponsesToolChoice,
    chosen,
)
from splitsecond.web.api.responses.tools import FlatTool, ResponsesTool, flatten
from splitsecond.web.api.unsupported_fields import CheckedModel

_NO_LOGPROBS = "only /v1/chat/completions and /v1/completions give logprobs"
_REFUSED_FIELDS = {
    "previous_response_id": NOTHING_STORED,
    "conversation": NOTHING_STORED,
    "prompt": NOTHING_STORED,
    "background": "this server stores nothing, so wait for the response or stream it",
    "top_logprobs": _NO_LOGPROBS,
}


class ReasoningOptions(OpenModel):
    effort: Literal["none", ReasoningEffort] | None = None
    summary: str | None = None


class TextFormat(OpenModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    name: str = ""
    strict: bool = True  # The schema is always enforced.
    definition: CheckedSchema | None = Field(default=None, alias="schema")


class TextOptions(OpenModel):
    format: TextFormat = TextFormat()


class ResponsesRequest(GenerationRequest, CheckedModel):
    # Other undeclared fields, such as `temperature`, are read and checked as a chat completion's.
    unsupported = CHAT_ONLY_FIELDS

    instructions: str | None = None
    input: InputItems
    tools: list[ResponsesTool] = Field(default_factory=list)
    tool_choice: ResponsesToolChoice = "auto"
    parallel_tool_calls: bool = True
    reasoning: ReasoningOptions = ReasoningOptions()
    text: TextOptions = TextOptions()
    max_output_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    include: list[str] = Field(default_factory=list)
    store: bool = False

    _chat: ChatCompletionRequest = PrivateAttr()
    _tools: dict[str, FlatTool] = PrivateAttr()
    _names: dict[str, str] = PrivateAttr()  # These are our names for the chat's fields.

    def passed_over(self) -> Iterator[str]:
        yield from self._chat.passed_over()
        yield from self.model_fields_set & {"stream_options"}
        if self.store:
            yield "store"
        if set(self.include) - {"reasoning.encrypted_content"}:
            yield "include"

    def tool_named(self, name: str) -> FlatTool | None:
        """Return the tool that the model calls by this name."""
        return self._tools.get(name)

    async def to_request(self, request_id: str) -> Request:
        with errors_renamed(self._names):
            request = await self._chat.to_request(request_id)
        if not request.must_call:
            return request
        # The other tools stay in the prompt, so that it stays cached.
        named = chosen(self.tool_choice, list(self._tools.values()))
        return replace(request, must_call=tuple(tool.function.name for tool in named))

    def refusal(self, reason: str, fault: Fault | None) -> ApiError:
        error = self._chat.refusal(reason, fault)
        return renamed(error, self._names) if fault else error

    @model_validator(mode="after")
    def _translate(self) -> Self:
        """Translate while parsing, because a large body is parsed in a thread."""
        self._refuse_unsupported()
        messages = to_messages(self._placed_items())
        if not messages:
            raise ApiError(400, "input has no message.", param="input")
        self._names = {f"messages.{n}": place for n, place in enumerate(messages)}
        self._names |= {"messages": "input", "response_format": "text.format"}
        fields = (self.model_extra or {}) | {
            "messages": list(messages.values()),
            "max_tokens": self.max_output_tokens,
            "reasoning_effort": self.reasoning.effort,
            "response_format": {
                "type": self.text.format.type,
                "schema": self.text.format.definition,
            },
        }
        with errors_renamed(self._names):
            self._chat = ChatCompletionRequest.model_validate(fields | self._tool_fields())
        return self

    def _refuse_unsupported(self) -> None:
        extra = self.model_extra or {}
        for name, reason in _REFUSED_FIELDS.items():
            if extra.get(name):
                raise ApiError(400, f"{name}: {reason}.", param=name)
        if "message.output_text.logprobs" in self.include:
            raise ApiError(400, f"include: {_NO_LOGPROBS}.", param="include")

    def _placed_items(self) -> Iterator[tuple[str, InputItem]]:
        if self.instructions:
            system = {"role": "system", "content": self.instructions}
            yield "instructions", MessageItem.model_validate(system)
        yield from ((f"input.{n}", item) for n, item in enumerate(self.input))

    def _tool_fields(self) -> JsonObject:
        tools = self._offered_tools()
        choice = self.tool_choice
        mode = choice if isinstance(choice, str) else choice.mode
        named = chosen(choice, tools)
        if mode == "required" and not named:
            reason = "tool_choice asks for a tool that tools lacks."
            raise ApiError(400, reason, param="tool_choice")
        if isinstance(choice, AllowedTools) and mode == "auto":
            tools = named  # An engine can limit the choice of tools only when it forces a call.
        self._tools = {tool.function.name: tool for tool in tools}
        return {
            "tools": [ToolDefinition(type="function", function=tool.function) for tool in tools],
            "tool_choice": mode,
            "parallel_tool_calls": self.parallel_tool_calls and not isinstance(choice, ForcedTool),
        }

    def _offered_tools(self) -> list[FlatTool]:
        """Return the request's tools and those that its items add. The last of a name counts."""
        lists = (item.tools for item in self.input if isinstance(item, AdditionalToolsItem))
        added = {tool.function.name: tool for tools in lists for tool in flatten(tools)}
        kept = (tool for tool in flatten(self.tools) if tool.function.name not in added)
        return [*kept, *added.values()]
