"""The messages between a parent and its child, one line of JSON each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

import orjson
from pydantic import Field, TypeAdapter

from splitsecond.protocol import (
    CacheUsage,
    EngineEvent,
    Estimate,
    Failed,
    Loading,
    Passage,
    Ready,
    Request,
    Text,
    Tokens,
)
from splitsecond.settings import EngineSettings, Quant

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Launch:
    """The worker's argument."""

    path: Path
    settings: EngineSettings
    draft_path: Path | None = None


@dataclass(frozen=True, slots=True)
class Quantize:
    """The quantiser's argument."""

    source: Path
    target: Path
    quant: Quant


@dataclass(frozen=True, slots=True)
class Submit:
    request: Request
    sent_ns: int
    kind: Literal["submit"] = "submit"


@dataclass(frozen=True, slots=True)
class Cancel:
    request_id: str
    kind: Literal["cancel"] = "cancel"


@dataclass(frozen=True, slots=True)
class Forget:
    conversation: str
    kind: Literal["forget"] = "forget"


@dataclass(frozen=True, slots=True)
class Typed:
    """A conversation's draft, as it would be sent, or that it has none any more."""

    conversation: str
    request: Request | None
    kind: Literal["typed"] = "typed"


@dataclass(frozen=True, slots=True)
class CacheInquiry:
    clears_first: bool


# A passage to estimate, text to cut into tokens, tokens to spell, or the cache to look at; and
# what each comes to.
Question = Passage | Text | list[int] | CacheInquiry
Answer = Estimate | Tokens | str | CacheUsage | Failed


@dataclass(frozen=True, slots=True)
class Ask:
    number: int
    question: Question
    kind: Literal["ask"] = "ask"


@dataclass(frozen=True, slots=True)
class Answered:
    number: int
    answer: Answer
    kind: Literal["answered"] = "answered"


@dataclass(frozen=True, slots=True)
class Happened:
    request_id: str
    events: list[EngineEvent]
    kind: Literal["happened"] = "happened"


@dataclass(frozen=True, slots=True)
class Logged:
    """A line for the server's own log."""

    line: str
    kind: Literal["logged"] = "logged"


@dataclass(frozen=True, slots=True)
class Prepared:
    """A model's file is complete."""

    path: Path
    kind: Literal["prepared"] = "prepared"


@dataclass(frozen=True, slots=True)
class Listening:
    """A server that is a child has its model ready."""

    url: str
    kind: Literal["listening"] = "listening"


Command = Annotated[Submit | Cancel | Forget | Typed | Ask, Field(discriminator="kind")]
Report = Annotated[
    Happened | Answered | Logged | Loading | Ready | Prepared | Listening | Failed,
    Field(discriminator="kind"),
]


def encode(message: object) -> bytes:
    return orjson.dumps(message, default=str, option=orjson.OPT_APPEND_NEWLINE)


class Decoder(Generic[T]):
    def __init__(self, adapter: TypeAdapter[T]) -> None:
        self._adapter = adapter

    def __call__(self, line: bytes | str) -> T:
        return self._adapter.validate_python(orjson.loads(line))


decode_command: Decoder[Command] = Decoder(TypeAdapter(Command))
decode_report: Decoder[Report] = Decoder(TypeAdapter(Report))
