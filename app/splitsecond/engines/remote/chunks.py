"""The parts of a streamed chunk that are read, whichever server wrote it."""

from typing import Annotated

from pydantic import BaseModel, Field

from splitsecond.timeline.consistency import MOST_TOKENS

Count = Annotated[int, Field(ge=0, lt=MOST_TOKENS)]
Milliseconds = Annotated[float, Field(ge=0, lt=1e12)]


class Function(BaseModel):
    name: str | None = None
    arguments: str | None = None


class ToolCall(BaseModel):
    index: int = 0
    function: Function = Function()


class Likelihood(BaseModel):
    token: str
    logprob: float | None = None  # llama-server writes minus infinity as null
    data: list[Annotated[int, Field(ge=0, le=255)]] | None = Field(default=None, alias="bytes")
    top_logprobs: list["Likelihood"] = []


class Logprobs(BaseModel):
    content: list[Likelihood] | None = None
    # The older shape, of a raw completion.
    tokens: list[str] = []
    token_logprobs: list[float | None] = []
    top_logprobs: list[dict[str, float]] | None = None


class Delta(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None  # llama-server, SGLang and older vLLM
    reasoning: str | None = None  # Ollama and newer vLLM
    tool_calls: list[ToolCall] | None = None


class Choice(BaseModel):
    delta: Delta | None = None
    text: str | None = None  # of a raw completion
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class PromptDetails(BaseModel):
    cached_tokens: Count | None = None


class CompletionDetails(BaseModel):
    reasoning_tokens: Count | None = None


class Usage(BaseModel):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: PromptDetails | None = None
    completion_tokens_details: CompletionDetails | None = None


class Timings(BaseModel):
    cache_n: Annotated[int, Field(lt=MOST_TOKENS)] | None = None  # -1 is "not yet"
    prompt_n: Annotated[int, Field(lt=MOST_TOKENS)] | None = None
    prompt_ms: Milliseconds | None = None
    predicted_n: Annotated[int, Field(lt=MOST_TOKENS)] | None = None


class Progress(BaseModel):
    total: Count
    cache: Count
    processed: Count  # with those from the cache
    time_ms: Milliseconds


class Chunk(BaseModel):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    timings: Timings | None = None
    prompt_progress: Progress | None = None
    model: str | None = None
    error: object = None
    kind: str | None = Field(default=None, alias="object")  # "error" in older vLLM and SGLang
