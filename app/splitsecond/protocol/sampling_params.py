"""The sampling parameters of one reply, and the range of each."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, get_args

from pydantic import ConfigDict, Field, with_config

PrefillStrategy = Literal["batched", "autoregressive"]
ReasoningEffort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
StopString = Annotated[str, Field(min_length=1, max_length=200)]
RepeatPenalty = Annotated[float, Field(ge=0.01, le=100)]
# This pairs a token with what is added to its logit. As in OpenAI's API, -100 bans the token.
TokenBias = tuple[Annotated[int, Field(ge=0, lt=2**31)], Annotated[float, Field(ge=-100, le=100)]]

EFFORTS: tuple[ReasoningEffort, ...] = get_args(ReasoningEffort)
MAX_PREFILL_CHUNK = 2048
MAX_CONSTRAINT_CHARACTERS = 200_000
MAX_ALTERNATIVES = 20
MAX_BIASES = 1024
BAN = -100
SEEDS = 2**32 - 1

TOO_COSTLY = (
    "compiling takes too long or too much memory. Use fewer keys, patterns or optional parts."
)


@dataclass(frozen=True, slots=True)
class Constraint:
    """A constraint for structured output. A grammar is in GBNF."""

    kind: Literal["json_schema", "grammar", "regex"]
    source: Annotated[str, Field(min_length=1, max_length=MAX_CONSTRAINT_CHARACTERS)]


ANY_OBJECT = Constraint("json_schema", '{"type": "object"}')


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True, slots=True)
class SamplingParams:
    """The options of one reply. None leaves the choice to the engine. The names are stored."""

    temperature: Annotated[float, Field(ge=0, le=100)] | None = None
    top_k: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    repeat_penalty: RepeatPenalty | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    seed: Annotated[int, Field(ge=0, lt=SEEDS)] | None = None
    max_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    stop: Annotated[tuple[StopString, ...], Field(max_length=16)] | None = None
    prefill: PrefillStrategy | None = None
    prefill_chunk: Annotated[int, Field(ge=1, le=MAX_PREFILL_CHUNK)] | None = None
    reuse: bool | None = None  # This allows the prefix cache.
    ignore_eos: bool | None = None
    speculation: bool | None = None
    constraint: Constraint | None = None
    # This is OpenAI's `top_logprobs`. Any number, even 0, also asks for each token's own logprob.
    alternatives: Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)] | None = None
    thinking: bool | None = None  # This switches reasoning on or off, if the model has a switch.
    reasoning_effort: ReasoningEffort | None = None
    reasoning_budget: Annotated[int, Field(ge=0, lt=2**31)] | None = None  # It counts tokens.
    logit_bias: Annotated[tuple[TokenBias, ...], Field(max_length=MAX_BIASES)] | None = None

    def over(self, defaults: "SamplingParams") -> "SamplingParams":
        """Return these options, with each None replaced by its value in `defaults`."""
        chosen = {}
        for name in self.__slots__:
            value = getattr(self, name)
            chosen[name] = getattr(defaults, name) if value is None else value
        return SamplingParams(**chosen)

    @property
    def banned_tokens(self) -> list[int]:
        return [token for token, bias in self.logit_bias or () if bias == BAN]

    def for_answer(self, index: int) -> "SamplingParams":
        """Give each of several answers to one prompt a different but reproducible seed."""
        return self if self.seed is None else replace(self, seed=(self.seed + index) % SEEDS)


def nearest_effort(
    wanted: ReasoningEffort, offered: tuple[ReasoningEffort, ...]
) -> ReasoningEffort | None:
    """Return the lowest offered level that is at least `wanted`, or else the highest."""
    enough = (level for level in offered if EFFORTS.index(level) >= EFFORTS.index(wanted))
    return next(enough, offered[-1] if offered else None)
