"""The bodies of completion requests, and their conversion to the engine's requests.

To add a field, declare it on `BaseCompletionRequest`, or on one endpoint's class. A field that has
the name of a `SamplingParams` field is passed on and range-checked there. Map any other field in
`to_sampling_params` or `to_request`. A field that is not declared is passed over, unless
`unsupported_fields.py` refuses it.
"""

from typing import Annotated, Any, ClassVar, Literal

import orjson
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from splitsecond.errors import RefusalError
from splitsecond.limits import MAX_MESSAGE_CHARACTERS, MAX_PROMPT_CHARACTERS, require_short
from splitsecond.protocol import sampling_params
from splitsecond.protocol.events import Fault
from splitsecond.protocol.request import MAX_TOOLS, Message, Request, Tool
from splitsecond.protocol.sampling_params import ANY_OBJECT, SEEDS, Constraint, SamplingParams
from splitsecond.timeline.reasoning import OPENING
from splitsecond.validation import quoted
from splitsecond.web.api.completions.logit_bias import LogitBias
from splitsecond.web.api.completions.messages import (
    ChatMessage,
    NamedToolChoice,
    ToolChoice,
    ToolDefinition,
    as_prefix,
)
from splitsecond.web.api.completions.template_fields import TemplateFields
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import ApiModel, CheckedSchema, to_api_error
from splitsecond.web.api.generation import GenerationRequest
from splitsecond.web.api.unsupported_fields import REQUEST_FIELDS, CheckedModel
from splitsecond.web.api.validators import TokenId, text_or_list

MAX_CHOICES = 16
MAX_PICTURES = 64
RAW_MAX_TOKENS = 16  # This is OpenAI's default for /v1/completions.
NO_TOKEN_LIMIT = -1

LogprobCount = Annotated[int, Field(ge=0, le=sampling_params.MAX_ALTERNATIVES)]

_SAMPLING_PARAMS = TypeAdapter(SamplingParams)
_TEXT = TypeAdapter(str, config=ApiModel.model_config)
_TOKENS = TypeAdapter(list[TokenId], config=ApiModel.model_config)


def _check_token_limit(limit: int) -> int:
    if limit < 1 and limit != NO_TOKEN_LIMIT:
        raise ValueError(f"give at least 1, or {NO_TOKEN_LIMIT} for no limit")
    return limit


TokenLimit = Annotated[int, Field(lt=2**31), AfterValidator(_check_token_limit)]


def _false_as_none(value: Any) -> Any:
    return None if value is False else value  # Unlike false, 0 asks for the tokens' own logprobs.


def _as_single_prompt(prompt: Any) -> Any:
    is_batch = isinstance(prompt, list) and prompt and isinstance(prompt[0], str | list)
    if is_batch and len(prompt) > 1:
        raise ValueError("only one prompt at a time is supported")
    prompt = prompt[0] if is_batch else prompt
    if not isinstance(prompt, str | list):
        raise ValueError(f"give text or a list of tokens, not {quoted(prompt)}")
    return (_TEXT if isinstance(prompt, str) else _TOKENS).validate_python(prompt)


def _schema_constraint(schema: CheckedSchema | None) -> Constraint | None:
    return None if schema is None else Constraint("json_schema", orjson.dumps(schema).decode())


class JsonSchemaFormat(CheckedModel):
    name: str = ""
    strict: bool = True  # The schema is always enforced.
    definition: CheckedSchema = Field(alias="schema")


class ResponseFormat(CheckedModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None
    definition: CheckedSchema | None = Field(None, alias="schema")  # llama-server puts it here.

    def to_constraint(self) -> Constraint | None:
        schema = self.json_schema.definition if self.json_schema else self.definition
        if self.type == "text" and schema is not None:
            raise ApiError(400, "The type text takes no schema.", param="response_format")
        if self.type == "json_schema" and schema is None:
            raise ApiError(400, "The type json_schema needs a schema.", param="response_format")
        return None if self.type == "text" else _schema_constraint(schema) or ANY_OBJECT


class StreamOptions(CheckedModel):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class BaseCompletionRequest(GenerationRequest, CheckedModel):
    unsupported = REQUEST_FIELDS
    prompt_field: ClassVar[str] = "messages"

    # These fields ask for structured output. A request may give only one of them.
    response_format: ResponseFormat | None = None
    json_schema: CheckedSchema | None = None
    grammar: str = ""
    regex: str = ""

    # The routes and `CompletionBuilder` read these fields.
    user: Annotated[str, Field(max_length=1000)] = ""  # The scheduler takes users in turn.
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    stream_options: StreamOptions = StreamOptions()
    return_progress: bool = False
    timings_per_token: bool = False
    parallel_tool_calls: bool = True  # Some clients send it to both endpoints.

    # These fields become `SamplingParams`.
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    # Its range is checked here too, so that an error names the alias that the client used.
    repeat_penalty: sampling_params.RepeatPenalty | None = Field(
        None, validation_alias=AliasChoices("repeat_penalty", "repetition_penalty")
    )
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: LogitBias = None
    seed: int | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    stop: Annotated[list[str] | None, text_or_list("texts", str)] = None
    ignore_eos: bool | None = None
    min_tokens: int = 0  # Load testers send it with `ignore_eos`, where it has no effect.
    cache_prompt: bool | None = None
    prefill: sampling_params.PrefillStrategy | None = None
    prefill_chunk: int | None = None
    speculation: bool | None = None

    @property
    def choice_count(self) -> int:
        return self.n

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    def to_sampling_params(self, **endpoint_params: object) -> SamplingParams:
        if self.min_tokens and (self.stop or not self.ignore_eos):
            reason = "min_tokens is supported only with ignore_eos, and without stop."
            raise ApiError(400, reason, param="min_tokens")
        params = self.model_dump(include=_SAME_NAMES) | {
            "max_tokens": None if self.token_limit == NO_TOKEN_LIMIT else self.token_limit,
            "reuse": self.cache_prompt,
            "constraint": self._constraint(),
            # A value of -1 means any seed in llama-server, and all tokens in vLLM.
            "seed": None if self.seed is None or self.seed == -1 else self.seed % SEEDS,
            "top_k": 0 if self.top_k == -1 else self.top_k,
        }
        try:
            return _SAMPLING_PARAMS.validate_python(params | endpoint_params)
        except ValidationError as error:
            raise to_api_error(error) from error

    def refusal(self, reason: str, fault: Fault | None) -> ApiError:
        if fault is None:
            return ApiError(400, reason)
        params = {"constraint": next(iter(self._constraints()), None), "tools": "tools"}
        param = params.get(fault, self.prompt_field)
        # Clients shorten their history when they see this code.
        code = "context_length_exceeded" if fault == "length" else None
        return ApiError(400, f"{param}: {reason}", param=param, code=code)

    def _constraints(self) -> dict[str, Constraint]:
        by_field = {
            "response_format": self.response_format and self.response_format.to_constraint(),
            "json_schema": _schema_constraint(self.json_schema),
            "grammar": Constraint("grammar", self.grammar) if self.grammar else None,
            "regex": Constraint("regex", self.regex) if self.regex else None,
        }
        return {name: constraint for name, constraint in by_field.items() if constraint}

    def _constraint(self) -> Constraint | None:
        if not (given := self._constraints()):
            return None
        name = next(iter(given))
        limit = sampling_params.MAX_CONSTRAINT_CHARACTERS
        if len(given) > 1:
            raise ApiError(400, f"Give only one of {' and '.join(given)}.", param=name)
        if len(given[name].source) > limit:
            raise ApiError(400, f"{name} is over the limit of {limit:,} characters.", param=name)
        return given[name]


_SAME_NAMES = set(SamplingParams.__slots__) & set(BaseCompletionRequest.model_fields)


class ChatCompletionRequest(BaseCompletionRequest, TemplateFields):
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None
    logprobs: bool = False
    top_logprobs: LogprobCount = 0
    tools: list[ToolDefinition] = Field(default_factory=list, max_length=MAX_TOOLS)
    tool_choice: ToolChoice = "auto"

    async def to_request(self, request_id: str) -> Request:
        if self.top_logprobs and not self.logprobs:
            raise ApiError(400, "top_logprobs needs logprobs to be true.", param="top_logprobs")
        sizes = [message.characters for message in self.messages]
        longest = sizes.index(max(sizes))
        require_short(sizes[longest], MAX_MESSAGE_CHARACTERS, f"messages.{longest}")
        require_short(sum(sizes), MAX_PROMPT_CHARACTERS, "messages")
        require_short(sum(tool.characters for tool in self.tools), MAX_MESSAGE_CHARACTERS, "tools")
        kwargs = self.template_kwargs
        require_short(
            len(orjson.dumps(kwargs).decode()), MAX_MESSAGE_CHARACTERS, "chat_template_kwargs"
        )
        tools, must_call = self._tools()
        messages, prefix = await self._messages()
        # An answer that began without reasoning must not land in a block that the template opens.
        has_skipped_reasoning = prefix and not prefix.lstrip().startswith(OPENING)
        params = self.to_sampling_params(
            alternatives=self.top_logprobs if self.logprobs else None,
            **self.reasoning_params(default_thinking=False if has_skipped_reasoning else None),
        )
        return Request(
            request_id,
            None,
            messages,
            params,
            assistant_prefix=prefix,
            tools=tools,
            may_call=self.tool_choice != "none",
            must_call=must_call,
            # Clients that name a function expect exactly one call.
            parallel_calls=self.parallel_tool_calls and isinstance(self.tool_choice, str),
            template_kwargs=kwargs,
            user=self.user,
        )

    async def _messages(self) -> tuple[tuple[Message, ...], str]:
        """Return the engine's messages, and the text that the reply continues from."""
        if sum(message.picture_count for message in self.messages) > MAX_PICTURES:
            raise ApiError(400, f"A request may have {MAX_PICTURES} pictures.", param="messages")
        if self.add_generation_prompt == self.continue_final_message:
            param = "add_generation_prompt"
            raise ApiError(400, f"{param} is false only with continue_final_message.", param=param)
        try:
            messages = tuple([await message.to_message() for message in self.messages])
        except RefusalError as error:
            raise self.refusal(str(error), "prompt") from error
        if not self.continue_final_message:
            return messages, ""
        if len(messages) < 2 or messages[-1].role != "assistant" or messages[-1].calls:
            param = "continue_final_message"
            raise ApiError(400, f"{param} needs the assistant's answer as the last.", param=param)
        return messages[:-1], as_prefix(messages[-1])

    def _tools(self) -> tuple[tuple[Tool, ...], tuple[str, ...]]:
        """Return the tools for the prompt, and the names of which the model must call one."""
        tools = tuple(tool.to_tool() for tool in self.tools)
        names = tuple(tool.name for tool in tools)
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ApiError(400, f"Two tools are named {repeated}.", param="tools")
        choice = self.tool_choice
        if choice in ("none", "auto"):
            return tools, ()
        must_call = (choice.function.name,) if isinstance(choice, NamedToolChoice) else names
        if not must_call or must_call[0] not in names:
            reason = "tool_choice asks for a tool that tools lacks."
            raise ApiError(400, reason, param="tool_choice")
        return tools, must_call


class CompletionRequest(BaseCompletionRequest):
    prompt_field = "prompt"

    prompt: Annotated[Any, PlainValidator(_as_single_prompt)]  # It is text or a list of tokens.
    logprobs: Annotated[LogprobCount | None, BeforeValidator(_false_as_none)] = None

    async def to_request(self, request_id: str) -> Request:
        require_short(len(self.prompt), MAX_PROMPT_CHARACTERS, "prompt")
        raw = self.prompt if isinstance(self.prompt, str) else tuple(self.prompt)
        params = self.to_sampling_params(alternatives=self.logprobs)
        defaults = SamplingParams(max_tokens=None if self.token_limit else RAW_MAX_TOKENS)
        return Request(request_id, None, (), params.over(defaults), raw=raw, user=self.user)
