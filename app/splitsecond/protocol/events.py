"""The timestamped events that an engine answers with.

They hold counts and instants, never rates: `metrics` derives those. Every request ends in exactly
one `Finished`, but for the replay of a reply with several rounds, which has more.

`suspended_ns` is how long the process that times the reply was suspended, since the last event with
that field. Instants include that time, and no `took_ns` does.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from splitsecond.protocol.cache import CacheCheck
from splitsecond.protocol.model import Hardware, Model
from splitsecond.protocol.quantities import Count, PositiveCount
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.tokens import TokenLogprobs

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
Fault = Literal["length", "prompt", "constraint", "tools"]
StallCause = Literal["displaced", "sharing", "evicting", "fewer_threads", "starved"]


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
    options: SamplingParams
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
    suspended_ns: Count = 0
    kind: Literal["prefilled"] = "prefilled"


@dataclass(frozen=True, slots=True)
class Encoded:
    """One tile of a picture was encoded. Its tokens are then computed as any others are."""

    at_ns: int
    took_ns: Count
    kind: Literal["encoded"] = "encoded"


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
    picks: tuple[TokenLogprobs, ...] | None = None  # if they were asked for
    chunks: PositiveCount = 1  # of a remote server's stream, that came in one read
    suspended_ns: Count = 0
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
    """Other replies need all the room. This one goes on with its next event."""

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
    tokens_are_approximate: bool = False  # the count may include what ended the reply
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
    fault: Fault | None = None  # the part of the request that is to blame, if one is
    suspended_ns: Count = 0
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
