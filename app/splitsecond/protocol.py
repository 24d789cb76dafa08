"""What is asked of an engine, and the timestamped events that it answers with.

Events hold counts and instants, never rates: `metrics` derives those. Every request ends in
exactly one `Finished`.
"""

import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

from pydantic import ConfigDict, Field, with_config

Clock = Callable[[], int]

# Monotonic, finer than a microsecond, and the same in every process of a machine.
system_clock: Clock = time.perf_counter_ns

PrefillStrategy = Literal["batched", "autoregressive"]
Finish = Literal["stop", "length", "context", "cancelled", "interrupted", "error"]
Phase = Literal[
    "save",
    "transit",
    "queue",
    "load",
    "template",
    "tokenize",
    "constraint",
    "cache",
    "image",
    "prefill",
    "shared",
    "sample",
]

MAX_PREFILL_CHUNK = 2048


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True, slots=True)
class Options:
    """How to make one reply. `None` leaves the choice to the engine."""

    temperature: Annotated[float, Field(ge=0, le=100)] | None = None
    top_k: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    repeat_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32 - 1)] | None = None
    max_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    prefill: PrefillStrategy | None = None
    prefill_chunk: Annotated[int, Field(ge=1, le=MAX_PREFILL_CHUNK)] | None = None
    reuse: bool = True
    ignore_eos: bool = False

    def over(self, defaults: "Options") -> "Options":
        """These options, with each open choice taken from `defaults`."""
        chosen = {}
        for name in self.__slots__:
            value = getattr(self, name)
            chosen[name] = getattr(defaults, name) if value is None else value
        return Options(**chosen)


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    conversation: str
    messages: tuple[Message, ...]
    options: Options = Options()
    is_drawn: bool = False  # a page draws its events, so a crowded engine may send them in batches


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    quant: str
    engine: str
    device: str
    threads: int
    yields_threads: bool  # whether it uses fewer while other programs are busy
    context: int  # the most tokens that one conversation may hold


@dataclass(frozen=True, slots=True)
class Spent:
    """A part of the wait for the first token, ending at `at_ns`."""

    at_ns: int
    phase: Phase
    took_ns: int
    kind: Literal["spent"] = "spent"


@dataclass(frozen=True, slots=True)
class Queued:
    """The request must wait: at `place` in line (1 is next), or for the model if that is `None`."""

    at_ns: int
    place: int | None
    kind: Literal["queued"] = "queued"


@dataclass(frozen=True, slots=True)
class Started:
    """The engine took the request up. `options` leaves no choice open but the token limit."""

    at_ns: int
    prompt_tokens: int
    reused_tokens: int
    model: ModelInfo
    options: Options
    kind: Literal["started"] = "started"


@dataclass(frozen=True, slots=True)
class Prefilled:
    """One chunk of the prompt was computed."""

    at_ns: int
    tokens: int
    took_ns: int
    kind: Literal["prefilled"] = "prefilled"


@dataclass(frozen=True, slots=True)
class Emission:
    """Output: whole characters, never empty, and the tokens that it took to make them."""

    at_ns: int
    text: str
    tokens: int
    kind: Literal["emission"] = "emission"


@dataclass(frozen=True, slots=True)
class Painted:
    """The sender's browser reported how long its first text took to appear, on its own clock."""

    at_ns: int
    on_screen_ms: float
    kind: Literal["painted"] = "painted"


@dataclass(frozen=True, slots=True)
class Finished:
    """The end. `refused` means that the request was at fault, and no work was done on it."""

    at_ns: int
    finish: Finish
    error: str | None = None
    refused: bool = False
    kind: Literal["finished"] = "finished"


Event = Annotated[
    Spent | Queued | Started | Prefilled | Emission | Painted | Finished,
    Field(discriminator="kind"),
]


@dataclass(frozen=True, slots=True)
class Loading:
    """What is being done to get a model ready, and the share of it that is done, where known."""

    activity: str
    fraction: float | None = None
    kind: Literal["loading"] = "loading"


@dataclass(frozen=True, slots=True)
class Ready:
    model: ModelInfo
    kind: Literal["ready"] = "ready"


@dataclass(frozen=True, slots=True)
class Failed:
    error: str
    kind: Literal["failed"] = "failed"


Status = Loading | Ready | Failed


class Engine(Protocol):
    @property
    def status(self) -> Status: ...

    def statuses(self) -> AsyncIterator[Status]:
        """The status now, then the latest one whenever it has changed."""

    def generate(self, request: Request) -> AsyncIterator[Event]:
        """The request's events, up to its `Finished`."""

    def cancel(self, request_id: str) -> None:
        """End a request early. Its events still arrive. One that has ended is left alone."""
