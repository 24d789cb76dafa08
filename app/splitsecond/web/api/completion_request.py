"""What a client may ask for, and the engine's requests that it comes to."""

import dataclasses
from typing import Annotated, Any, ClassVar, Literal

import orjson
from pydantic import (
    AliasChoices,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from splitsecond.chat.seeds import SEEDS, for_answer
from splitsecond.errors import RefusalError
from splitsecond.limits import MAX_MESSAGE_CHARACTERS, MAX_PROMPT_CHARACTERS, require_short
from splitsecond.protocol.events import Fault
from splitsecond.protocol.request import MAX_TOOLS, Message, Request, Tool
from splitsecond.protocol.sampling_params import (
    ANY_OBJECT,
    MAX_ALTERNATIVES,
    MAX_CONSTRAINT_CHARACTERS,
    Constraint,
    PrefillStrategy,
    RepeatPenalty,
    SamplingParams,
)
from splitsecond.validation import quoted
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import CheckedSchema, Fields, explained
from splitsecond.web.api.messages import ChatMessage, NamedToolChoice, ToolDefinition


class NamedSchema(Fields):
    name: str = ""
    description: str = ""
    strict: bool = True  # it always is
    definition: CheckedSchema = Field(alias="schema")


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None
    definition: CheckedSchema | None = Field(None, alias="schema")  # llama-server's place for it

    @property
    def constraint(self) -> Constraint | None:
        schema = self.json_schema.definition if self.json_schema else self.definition
        if self.type != "json_object" and (schema is None) != (self.type == "text"):
            reason = f"The type {self.type} {'needs a' if schema is None else 'takes no'} schema."
            raise ApiError(400, reason, param="response_format")
        if schema is None:
            return ANY_OBJECT if self.type == "json_object" else None
        return _of_schema(schema)


class ConstraintFields(Fields):
    response_format: ResponseFormat | None = None
    json_schema: CheckedSchema | None = None
    grammar: str = ""
    regex: str = ""

    def constraints(self) -> dict[str, Constraint]:
        """Those that are given, by their fields."""
        ways = {
            "response_format": self.response_format.constraint if self.response_format else None,
            "json_schema": None if self.json_schema is None else _of_schema(self.json_schema),
            "grammar": Constraint("grammar", self.grammar) if self.grammar else None,
            "regex": Constraint("regex", self.regex) if self.regex else None,
        }
        return {name: constraint for name, constraint in ways.items() if constraint}

    def constraint(self) -> Constraint | None:
        given = self.constraints()
        for name, constraint in given.items():
            if len(given) > 1:
                raise ApiError(400, f"Give only one of {' and '.join(given)}.", param=name)
            if len(constraint.source) > MAX_CONSTRAINT_CHARACTERS:
                reason = f"{name} is over the limit of {MAX_CONSTRAINT_CHARACTERS:,} characters."
                raise ApiError(400, reason, param=name)
        return next(iter(given.values()), None)


def _of_schema(schema: CheckedSchema) -> Constraint:
    return Constraint("json_schema", orjson.dumps(schema).decode())


MAX_CHOICES = 16
MAX_PICTURES = 64
RAW_MAX_TOKENS = 16  # OpenAI's default for a raw completion

Limit = Annotated[int, Field(ge=1, lt=2**31)]
Alternatives = Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)]

TokenId = Annotated[int, Field(ge=0, lt=2**31)]

_OPTIONS = TypeAdapter(SamplingParams)
_TEXT = TypeAdapter(str, config=Fields.model_config)
_TOKENS = TypeAdapter(list[TokenId], config=Fields.model_config)


def _listed(value: Any) -> Any:
    if not isinstance(value, str | list):
        raise ValueError(f"give text or a list of texts, not {quoted(value)}")
    return [value] if isinstance(value, str) else value


def _one_prompt(prompt: Any) -> Any:
    is_batch = isinstance(prompt, list) and prompt and isinstance(prompt[0], str | list)
    if is_batch and len(prompt) > 1:
        raise ValueError("only one prompt at a time is supported")
    prompt = prompt[0] if is_batch else prompt
    if not isinstance(prompt, str | list):
        raise ValueError(f"give text or a list of tokens, not {quoted(prompt)}")
    return (_TEXT if isinstance(prompt, str) else _TOKENS).validate_python(prompt)


def _a_choice(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(given)
    except ValidationError as error:
        raise ValueError('give "auto", "none", "required", or one function by its name') from error


class StreamOptions(Fields):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class BaseCompletionRequest(ConstraintFields):
    """The limits of what is passed on to `SamplingParams` are checked there."""

    prompt_field: ClassVar[str] = "messages"

    model: str | None = None
    user: Annotated[str, Field(max_length=1000)] = ""  # each takes turns with the others
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    return_progress: bool = False
    timings_per_token: bool = False

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    # This one is checked here too, so that a refusal has the name that was used.
    repeat_penalty: RepeatPenalty | None = Field(
        None, validation_alias=AliasChoices("repeat_penalty", "repetition_penalty")
    )
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    max_tokens: Limit | None = None
    max_completion_tokens: Limit | None = None
    stop: Annotated[list[str] | None, BeforeValidator(_listed)] = None
    ignore_eos: bool | None = None
    min_tokens: int = 0  # load tools send it beside `ignore_eos`, which leaves it nothing to do
    cache_prompt: bool | None = None
    prefill: PrefillStrategy | None = None
    prefill_chunk: int | None = None
    speculation: bool | None = None

    def options(self, alternatives: int | None) -> SamplingParams:
        if self.min_tokens and (self.stop or not self.ignore_eos):
            reason = "min_tokens is supported only with ignore_eos, and without stop."
            raise ApiError(400, reason, param="min_tokens")
        chosen = self.model_dump(include=set(SamplingParams.__slots__)) | {
            "max_tokens": self.max_completion_tokens or self.max_tokens,
            "reuse": self.cache_prompt,
            "constraint": self.constraint(),
            "alternatives": alternatives,
            # -1 is llama-server's "any seed", and vLLM's "all tokens".
            "seed": None if self.seed in (None, -1) else (self.seed or 0) % SEEDS,
            "top_k": 0 if self.top_k == -1 else self.top_k,
        }
        try:
            return _OPTIONS.validate_python(chosen)
        except ValidationError as error:
            raise explained(error) from error

    def refusal(self, reason: str, fault: Fault | None) -> ApiError:
        """The engine's, under the name of the field that it comes from."""
        if fault is None:
            return ApiError(400, reason)
        others = {"constraint": next(iter(self.constraints()), None), "tools": "tools"}
        param = others.get(fault, self.prompt_field)
        code = "context_length_exceeded" if fault == "length" else None  # clients trim on this
        return ApiError(400, f"{param}: {reason}", param=param, code=code)

    def fanned_out(self, request: Request) -> list[Request]:
        """One for each choice."""
        if self.n == 1:
            return [request]
        return [
            dataclasses.replace(
                request,
                id=f"{request.id}-{index}",
                options=for_answer(request.options, index),
                group=request.id,
            )
            for index in range(self.n)
        ]


class ChatCompletionRequest(BaseCompletionRequest):
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None
    logprobs: bool = False
    top_logprobs: Alternatives = 0
    tools: Annotated[list[ToolDefinition], Field(max_length=MAX_TOOLS)] = Field(
        default_factory=list
    )
    tool_choice: Annotated[
        Literal["auto", "none", "required"] | NamedToolChoice, WrapValidator(_a_choice)
    ] = "auto"

    async def request(self, request_id: str) -> Request:
        if self.top_logprobs and not self.logprobs:
            raise ApiError(400, "top_logprobs needs logprobs to be true.", param="top_logprobs")
        sizes = [said.characters for said in self.messages]
        longest = sizes.index(max(sizes))
        require_short(sizes[longest], MAX_MESSAGE_CHARACTERS, f"messages.{longest}")
        require_short(sum(sizes), MAX_PROMPT_CHARACTERS, "messages")
        tools_size = sum(offered.characters for offered in self.tools)
        require_short(tools_size, MAX_MESSAGE_CHARACTERS, "tools")
        options = self.options(self.top_logprobs if self.logprobs else None)
        tools, must_call = self._tools()
        messages, assistant_prefix = await self._chat()
        return Request(
            request_id,
            None,
            messages,
            options,
            assistant_prefix=assistant_prefix,
            tools=tools,
            must_call=must_call,
        )

    async def _chat(self) -> tuple[tuple[Message, ...], str]:
        """With the start of the reply."""
        if sum(said.picture_count for said in self.messages) > MAX_PICTURES:
            raise ApiError(400, f"A request may have {MAX_PICTURES} pictures.", param="messages")
        if self.add_generation_prompt == self.continue_final_message:
            param = "add_generation_prompt"
            raise ApiError(400, f"{param} is false only with continue_final_message.", param=param)
        try:
            messages = tuple([await said.message() for said in self.messages])
        except RefusalError as error:
            raise self.refusal(str(error), "prompt") from error
        if not self.continue_final_message:
            return messages, ""
        if len(messages) < 2 or messages[-1].role != "assistant" or messages[-1].calls:
            param = "continue_final_message"
            raise ApiError(400, f"{param} needs the assistant's answer as the last.", param=param)
        return messages[:-1], messages[-1].content

    def _tools(self) -> tuple[tuple[Tool, ...], tuple[str, ...]]:
        """Those that the model is told of, and the names of which it must call one."""
        tools, choice = tuple(offered.tool for offered in self.tools), self.tool_choice
        names = tuple(tool.name for tool in tools)
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ApiError(400, f"Two tools are named {repeated}.", param="tools")
        if choice in ("none", "auto"):
            return tools if choice == "auto" else (), ()
        wanted = (choice.function.name,) if isinstance(choice, NamedToolChoice) else names
        if not wanted or wanted[0] not in names:
            raise ApiError(
                400, "tool_choice asks for a tool that tools lacks.", param="tool_choice"
            )
        return tools, wanted


class CompletionRequest(BaseCompletionRequest):
    prompt_field = "prompt"

    prompt: Annotated[Any, PlainValidator(_one_prompt)]  # text, or tokens
    logprobs: Alternatives | None = None

    async def request(self, request_id: str) -> Request:
        require_short(len(self.prompt), MAX_PROMPT_CHARACTERS, "prompt")
        raw = self.prompt if isinstance(self.prompt, str) else tuple(self.prompt)
        options = self.options(self.logprobs).over(SamplingParams(max_tokens=RAW_MAX_TOKENS))
        return Request(request_id, None, (), options, raw=raw)


class TokenizeBody(Fields):
    content: str
    model: str | None = None
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False


class DetokenizeBody(Fields):
    tokens: list[TokenId]
    model: str | None = None
