"""The fields that are read from a streamed chunk, whichever server wrote it."""

from typing import Annotated, Any

import orjson
from pydantic import BaseModel, Field

from splitsecond.timeline.consistency import MAX_TOKENS

TokenCount = Annotated[int, Field(ge=0, lt=MAX_TOKENS)]
Milliseconds = Annotated[float, Field(ge=0, lt=1e12)]


class FunctionDelta(BaseModel):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None  # Mistral may send an object.


class ToolCallDelta(BaseModel):
    index: int | None = None
    id: str | None = None
    function: FunctionDelta | None = None
    extra_content: dict[str, Any] | None = None  # Gemini's thought signature is in this.

    @property
    def name(self) -> str:
        return (self.function and self.function.name) or ""

    @property
    def arguments(self) -> str:
        given = self.function.arguments if self.function else None
        return orjson.dumps(given).decode() if isinstance(given, dict) else given or ""


class Likelihood(BaseModel):
    token: str
    logprob: float | None = None  # llama-server writes minus infinity as null.
    data: list[Annotated[int, Field(ge=0, le=255)]] | None = Field(default=None, alias="bytes")
    top_logprobs: list["Likelihood"] = []


class Logprobs(BaseModel):
    content: list[Likelihood] | None = None
    # A raw completion uses this older shape.
    tokens: list[str] = []
    token_logprobs: list[float | None] = []
    top_logprobs: list[dict[str, float]] | None = None


class ContentPartDelta(BaseModel):
    """One of Mistral's parts. Those of other kinds, such as references, have neither field."""

    text: str = ""
    thinking: list["ContentPartDelta"] = []


class Delta(BaseModel):
    content: str | list[ContentPartDelta] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None  # llama-server, SGLang and older vLLM use this name.
    reasoning: str | None = None  # Ollama and newer vLLM use this one.
    tool_calls: list[ToolCallDelta] | None = None


class Choice(BaseModel):
    delta: Delta | None = None
    text: str | None = None  # A raw completion has this in place of a delta.
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class PromptDetails(BaseModel):
    cached_tokens: TokenCount | None = None


class CompletionDetails(BaseModel):
    reasoning_tokens: TokenCount | None = None


class Usage(BaseModel):
    prompt_tokens: TokenCount | None = None
    completion_tokens: TokenCount | None = None
    prompt_tokens_details: PromptDetails | None = None
    completion_tokens_details: CompletionDetails | None = None


class Timings(BaseModel):
    cache_n: Annotated[int, Field(lt=MAX_TOKENS)] | None = None  # -1 means "not yet".
    prompt_n: Annotated[int, Field(lt=MAX_TOKENS)] | None = None
    prompt_ms: Milliseconds | None = None
    predicted_n: Annotated[int, Field(lt=MAX_TOKENS)] | None = None


class PromptProgress(BaseModel):
    total: TokenCount
    cache: TokenCount
    processed: TokenCount  # This includes the cached tokens.
    time_ms: Milliseconds


class StreamChunk(BaseModel):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    timings: Timings | None = None
    prompt_progress: PromptProgress | None = None
    model: str | None = None
    error: object = None
    kind: str | None = Field(default=None, alias="object")  # Older vLLM and SGLang send "error".
