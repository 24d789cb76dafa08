"""Text as an engine cuts it up, and what the model thought of each piece."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from splitsecond.protocol.sampling_params import PrefillStrategy

MIN_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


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
class TokenizeRequest:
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
class Logprob:
    piece: Spelling
    logprob: Annotated[float, Field(le=0, allow_inf_nan=False)]
    is_control: bool = False  # then its piece is a spelling that no text shows


@dataclass(frozen=True, slots=True)
class TokenLogprobs:
    """A token, and the likeliest in its place: by the model alone, before any sampling setting."""

    token: Logprob
    alternatives: tuple[Logprob, ...] = ()
    # The indexes of those that the reply's constraint ruled out, where that is known.
    forbidden: tuple[int, ...] | None = None
