"""What is asked of an engine, and the timestamped events that it answers with.

Events hold counts and instants, never rates: `metrics` derives those. Every request ends in
exactly one `Finished`, but for the replay of a reply with several rounds, which has more.
"""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import ConfigDict, Field, with_config

Clock = Callable[[], int]

# Monotonic, finer than a microsecond, and the same in every process of a machine.
system_clock: Clock = time.perf_counter_ns

PrefillStrategy = Literal["batched", "autoregressive"]
Finish = Literal["stop", "length", "context", "tool_calls", "cancelled", "interrupted", "error"]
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
    "remote",
]
StallCause = Literal["displaced", "sharing", "evicting", "fewer_threads", "starved"]
CacheOutcome = Literal[
    "extended",
    "repeated",
    "diverged",
    "untrimmable",
    "read_ahead",
    "fellow",
    "shared",
    "cold",
    "evicted",
    "off",
    "seeded",
]
CacheMode = Literal["on", "off", "auto", "shadow"]
Shelter = Literal["memory", "disk"]  # where a state is parked
Unloaded = Literal["warm", "cold"]  # a model with only its weights in memory, or with nothing
ModelState = Literal["active", Unloaded]

Count = Annotated[int, Field(ge=0, lt=2**63)]
PositiveCount = Annotated[int, Field(ge=1, lt=2**63)]
StopString = Annotated[str, Field(min_length=1, max_length=200)]

MAX_PREFILL_CHUNK = 2048
MAX_CONSTRAINT_CHARACTERS = 200_000
MAX_ALTERNATIVES = 20
MAX_TOOLS = 128
LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks
TOOL_NAME_PATTERN = r"[A-Za-z0-9_.-]{1,64}"
NO_PICTURES = "This model cannot see pictures. Switch to one that can, or leave them out."


@dataclass(frozen=True, slots=True)
class Tool:
    """What a model is told of a tool. `parameters` is a JSON Schema of an object."""

    name: Annotated[str, Field(pattern=f"^{TOOL_NAME_PATTERN}$")]
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: str  # JSON
    id: str = ""


@dataclass(frozen=True, slots=True)
class Shown:
    """A picture's data URL, and the index in a message's text before which it stands."""

    url: str
    at: Count = 0


@dataclass(frozen=True, slots=True)
class Picture:
    """Its `url` becomes an image's `src`, so one from a browser or a file can be nothing else."""

    url: Annotated[str, Field(pattern=r"^data:image/(png|jpeg);base64,[A-Za-z0-9+/]+={0,2}$")]
    width: PositiveCount
    height: PositiveCount


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    pictures: tuple[Shown, ...] = ()
    calls: tuple[Call, ...] = ()  # that the assistant made
    call_id: str = ""  # that a tool answers


@dataclass(frozen=True, slots=True)
class Constraint:
    """What an answer must match. A grammar is GBNF."""

    kind: Literal["json_schema", "grammar", "regex"]
    source: Annotated[str, Field(min_length=1, max_length=MAX_CONSTRAINT_CHARACTERS)]


ANY_OBJECT = Constraint("json_schema", '{"type": "object"}')


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True, slots=True)
class Options:
    """How to make one reply. `None` leaves the choice to the engine."""

    temperature: Annotated[float, Field(ge=0, le=100)] | None = None
    top_k: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    repeat_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32 - 1)] | None = None
    max_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    stop: Annotated[tuple[StopString, ...], Field(max_length=16)] | None = None
    prefill: PrefillStrategy | None = None
    prefill_chunk: Annotated[int, Field(ge=1, le=MAX_PREFILL_CHUNK)] | None = None
    reuse: bool | None = None
    ignore_eos: bool | None = None
    speculation: bool | None = None
    constraint: Constraint | None = None
    # Any number, also 0, asks for each token's own probability too.
    alternatives: Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)] | None = None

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
    conversation: str | None  # without one, the cache goes by the prompt alone
    messages: tuple[Message, ...]
    options: Options = Options()
    is_drawn: bool = False  # a page draws its events, so a crowded engine may send them in batches
    begun: str = ""  # text that the reply already has, and goes on from
    raw: str | tuple[int, ...] | None = None  # the whole prompt, in place of messages and template
    t0_ns: int | None = None  # when the server received it, if that was before the engine did
    is_saved: bool = False  # its conversation is in the history, so its state may go to disk
    is_private: bool = False  # it shares no cached text with other conversations, either way
    group: str | None = None  # shared by several answers to one prompt, which is read once
    tools: tuple[Tool, ...] = ()
    must_call: tuple[str, ...] = ()  # the reply is a call of one of these
    # After a call, the model is kept for it until it is made again, or cancelled.
    has_rounds: bool = False

    @property
    def has_pictures(self) -> bool:
        return any(message.pictures for message in self.messages)

    def is_in(self, group: str | None) -> bool:
        return group is not None and group == self.group


@dataclass(frozen=True, slots=True)
class Passage:
    """Text that may join a prompt, after `depth` other tokens."""

    text: str
    depth: int = 0
    prefill: PrefillStrategy | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """A passage's exact size, and a guess at how long prefill would take over it."""

    tokens: int
    reading_ms: float


@dataclass(frozen=True, slots=True)
class Text:
    """To be cut into tokens, under the names that llama-server gives these choices."""

    content: str
    add_special: bool = False  # the start token, where the model wants one
    parse_special: bool = True  # whether a control token's spelling is that token
    with_pieces: bool = False


# A token's text, or its bytes where they are no whole characters.
Spelling = str | list[Annotated[int, Field(ge=0, le=255)]]


def text_or_bytes(piece: bytes) -> Spelling:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)


@dataclass(frozen=True, slots=True)
class Piece:
    id: int
    piece: Spelling


Tokens = list[int] | list[Piece]


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    quant: str
    engine: str
    device: str
    threads: int
    yields_threads: bool  # whether it uses fewer while other programs are busy
    context: int  # the most tokens that one conversation may hold
    draft_model: str | None = None
    sees_pictures: bool = False
    kv_cache: str | None = None  # the type of its cells, if it has any
    flash_attention: bool | None = None


@dataclass(frozen=True, slots=True)
class RemoteModel:
    """What another server says of its model, which may be no more than a name."""

    name: str
    server: str  # its host and port
    software: Literal["splitsecond", "llama-server", "vLLM", "SGLang"] | None = None
    quant: str | None = None
    context: PositiveCount | None = None


Model = ModelInfo | RemoteModel


def chooses_prefill(model: Model) -> bool:
    """Whether a request can say how its prompt is to be read."""
    return isinstance(model, ModelInfo) or model.software == "splitsecond"


def is_blind(model: Model) -> bool:
    """Another server is left to answer for itself."""
    return isinstance(model, ModelInfo) and not model.sees_pictures


@dataclass(frozen=True, slots=True)
class Hardware:
    system: str
    cpu: str
    cores: int | None
    memory_bytes: int


@dataclass(frozen=True, slots=True)
class Replayed:
    """All that follows was recorded earlier, in answer to `asked`. This instant is its t0."""

    at_ns: int
    asked: str
    model: Model | None  # unknown if no engine took the reply up
    hardware: Hardware
    kind: Literal["replayed"] = "replayed"


@dataclass(frozen=True, slots=True)
class Spent:
    """A part of the wait for the first token, ending at `at_ns`."""

    at_ns: int
    phase: Phase
    took_ns: Count
    kind: Literal["spent"] = "spent"


@dataclass(frozen=True, slots=True)
class Queued:
    """The request must wait: at `place` in line (1 is next), or for the model if that is `None`."""

    at_ns: int
    place: int | None
    is_sharing: bool = False  # it waits only for another request to read the start of its prompt
    kind: Literal["queued"] = "queued"


@dataclass(frozen=True, slots=True)
class Forwarded:
    """The request left for another server. From here on, each instant is one of arrival."""

    at_ns: int
    server: str
    kind: Literal["forwarded"] = "forwarded"


@dataclass(frozen=True, slots=True)
class Divergence:
    """A few tokens on each side of the place where a prompt first differs from the cache."""

    before: str
    cached: str
    wanted: str


@dataclass(frozen=True, slots=True)
class CacheCheck:
    """What the cache held for a conversation, and how far the prompt agreed with it."""

    outcome: CacheOutcome
    held_tokens: Count = 0
    matched_tokens: Count = 0
    divergence: Divergence | None = None
    restored_from: Shelter | None = None


@dataclass(frozen=True, slots=True)
class Prompted:
    """The prompt, exactly as the chat template rendered it."""

    at_ns: int
    text: str
    kind: Literal["prompted"] = "prompted"


@dataclass(frozen=True, slots=True)
class Started:
    """The engine took the request up. Only a remote one leaves sizes and choices unknown."""

    at_ns: int
    prompt_tokens: PositiveCount | None
    reused_tokens: Count | None
    model: Model
    options: Options
    cache: CacheCheck | None = None
    opens_reasoning: bool = False  # the template ended the prompt with "<think>"
    read_ahead_tokens: Count = 0  # computed before it was sent, and no part of those reused
    tiles: Count = 0  # the parts of pictures that are still to be encoded
    kind: Literal["started"] = "started"


@dataclass(frozen=True, slots=True)
class Prefilled:
    """One chunk of the prompt was computed."""

    at_ns: int
    tokens: PositiveCount
    took_ns: Count
    kind: Literal["prefilled"] = "prefilled"


@dataclass(frozen=True, slots=True)
class Encoded:
    """One tile of a picture was encoded. Its tokens are then computed as any others are."""

    at_ns: int
    took_ns: Count
    kind: Literal["encoded"] = "encoded"


@dataclass(frozen=True, slots=True)
class Candidate:
    piece: Spelling
    logprob: Annotated[float, Field(le=0, allow_inf_nan=False)]
    is_control: bool = False  # then its piece is a spelling that no text shows


@dataclass(frozen=True, slots=True)
class Pick:
    """A token, and the likeliest in its place: by the model alone, before any sampling setting."""

    token: Candidate
    alternatives: tuple[Candidate, ...] = ()


@dataclass(frozen=True, slots=True)
class CallPart:
    """More of a tool call. Its name comes once, and whole. Markup adds to neither field."""

    name: str = ""
    arguments: str = ""


@dataclass(frozen=True, slots=True)
class Emission:
    """Output, and the tokens that it took: whole characters of text, part of a call, or both."""

    at_ns: int
    text: str
    tokens: PositiveCount | None  # a remote server's chunk may hold any number
    cause: StallCause | None = None  # what the engine saw slow it down since the one before
    drafted: Count = 0  # those of its tokens that were guessed, and then found right
    call: CallPart | None = None
    picks: tuple[Pick, ...] | None = None  # if they were asked for
    kind: Literal["emission"] = "emission"


@dataclass(frozen=True, slots=True)
class Drafted:
    """One step checked a draft. `wasted_ns` is what guessing and checking its wrong end took."""

    at_ns: int
    tokens: PositiveCount
    accepted: Count
    wasted_ns: Count
    kind: Literal["drafted"] = "drafted"


@dataclass(frozen=True, slots=True)
class SetAside:
    """Older replies need all the room. This one goes on with its next event."""

    at_ns: int
    kind: Literal["set_aside"] = "set_aside"


@dataclass(frozen=True, slots=True)
class Parked:
    """After the answer, the conversation's state was copied to where eviction cannot reach it."""

    at_ns: int
    took_ns: Count
    kind: Literal["parked"] = "parked"


@dataclass(frozen=True, slots=True)
class Reported:
    """A remote server's own account of a round, as far as it gave one."""

    at_ns: int
    tokens: Count | None = None
    prompt_tokens: PositiveCount | None = None
    reused_tokens: Count | None = None
    prefill_ns: Count | None = None
    kind: Literal["reported"] = "reported"


@dataclass(frozen=True, slots=True)
class Painted:
    """The sender's browser reported how long its first text took to appear, on its own clock."""

    at_ns: int
    on_screen_ms: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    kind: Literal["painted"] = "painted"


@dataclass(frozen=True, slots=True)
class Finished:
    """The end. `refused` means that the request was at fault, and no work was done on it."""

    at_ns: int
    finish: Finish
    error: str | None = None
    refused: bool = False
    leave_out: int | None = None  # it would be taken without this many of its oldest turns
    retry_after_s: Count | None = None  # a remote server had too many requests
    kind: Literal["finished"] = "finished"


@dataclass(frozen=True, slots=True)
class Branched:
    """The reply starts with another's text, up to a token that the user chose."""

    at_ns: int
    text: str
    kind: Literal["branched"] = "branched"


@dataclass(frozen=True, slots=True)
class ToolAsked:
    """The round's call is to be run here. If it is cut short, a further `Finished` says so."""

    at_ns: int
    server: str | None = None  # the MCP server whose tool it is
    needs_approval: bool = False
    kind: Literal["tool_asked"] = "tool_asked"


@dataclass(frozen=True, slots=True)
class ToolStarted:
    at_ns: int
    kind: Literal["tool_started"] = "tool_started"


@dataclass(frozen=True, slots=True)
class ToolAnswered:
    """What goes back to the model."""

    at_ns: int
    text: str
    outcome: Literal["done", "failed", "denied"] = "done"
    kind: Literal["tool_answered"] = "tool_answered"


@dataclass(frozen=True, slots=True)
class Continued:
    """The reply goes on after an end or a tool's answer, in a new round whose t0 this is."""

    at_ns: int
    kind: Literal["continued"] = "continued"


Event = Annotated[
    Replayed
    | Spent
    | Queued
    | Forwarded
    | Started
    | Encoded
    | Prefilled
    | Emission
    | Drafted
    | SetAside
    | Parked
    | Reported
    | Painted
    | Finished
    | Branched
    | ToolAsked
    | ToolStarted
    | ToolAnswered
    | Continued,
    Field(discriminator="kind"),
]
# A prompt repeats the one before it, so it is kept apart from the timeline, as a difference.
EngineEvent = Annotated[Event | Prompted, Field(discriminator="kind")]


@dataclass(frozen=True, slots=True)
class Loading:
    """What is being done to get a model ready, and the share of it that is done, where known."""

    activity: str
    fraction: float | None = None
    kind: Literal["loading"] = "loading"


@dataclass(frozen=True, slots=True)
class Ready:
    """It takes requests. They wait first if the model is not active, or is being replaced."""

    model: Model
    defaults: Options = Options()
    state: ModelState = "active"
    loading: Loading | None = None  # this model, or the one that is to replace it
    kind: Literal["ready"] = "ready"

    @property
    def is_at_hand(self) -> bool:
        return self.state == "active" and not self.loading


@dataclass(frozen=True, slots=True)
class Failed:
    error: str
    kind: Literal["failed"] = "failed"


@dataclass(frozen=True, slots=True)
class Replaying:
    """No model is running, and recordings answer in its place."""

    kind: Literal["replaying"] = "replaying"


Status = Loading | Ready | Failed | Replaying


@dataclass(frozen=True, slots=True)
class Holdings:
    """What one of the cache's stores holds."""

    chats: int
    bytes: int
    budget_bytes: int


@dataclass(frozen=True, slots=True)
class CacheUsage:
    mode: CacheMode
    resident_chats: int
    resident_tokens: int  # a prefix that several share counts once
    resident_bytes: int
    pool_tokens: int
    memory: Holdings
    disk: Holdings | None  # a booth has none
    parking_pays: bool | None  # by the rule of `auto` and `shadow`, once it has enough to go by


class Cache(Protocol):
    """What an engine on this machine keeps of prompts, and computes before it is asked."""

    @property
    def reads_ahead(self) -> bool: ...

    def read_ahead(self, request: Request) -> None:
        """Compute its prompt when there is nothing else to do, in place of any earlier draft of
        its conversation. It has no events, and is skipped if it could not be used."""

    def drop_draft(self, conversation: str) -> None: ...

    async def usage(self) -> CacheUsage:
        """Waits and raises as `Engine.estimate` does."""

    async def clear(self) -> CacheUsage:
        """Of all but the replies that are running. Gives what is left."""


class Engine(Protocol):
    @property
    def status(self) -> Status: ...

    @property
    def cache(self) -> Cache | None:
        """`None` where the model runs elsewhere, or not at all."""

    def statuses(self) -> AsyncIterator[Status]:
        """The status now, then the latest one whenever it has changed."""

    def generate(self, request: Request) -> AsyncIterator[EngineEvent]:
        """The request's events, up to its `Finished`."""

    def cancel(self, request_id: str) -> None:
        """End a request early. Its events still arrive. One that has ended gives up its model."""

    async def estimate(self, passage: Passage) -> Estimate:
        """Waits for the model to load. Raises `PlainError` if it cannot."""

    async def tokenize(self, text: Text) -> Tokens:
        """Waits and raises as `estimate` does."""

    async def detokenize(self, tokens: Sequence[int]) -> str:
        """The same. Control tokens are spelt out."""

    def forget(self, conversation: str) -> None:
        """Drop whatever is held of a conversation's text."""
