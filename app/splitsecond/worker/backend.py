"""All that the worker needs of the inference library. `llama/` provides it; tests script it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
import numpy.typing as npt

from splitsecond.protocol.sampling_params import SamplingParams

# What a model keeps of earlier tokens: all of them, the latest, or a summary that it updates.
MemoryKind = Literal["full", "sliding_window", "recurrent"]
KVState = bytes | memoryview
TokenMask = npt.NDArray[np.bool_]  # for each token

MAX_LOGITS = 64  # in one step


@dataclass(frozen=True, slots=True)
class SpecialToken:
    """A token that is matched whole, before ordinary text is split."""

    token: int
    is_control: bool
    eats_space_before: bool = False
    eats_space_after: bool = False


class BatchEntry(NamedTuple):
    """Tokens that continue a sequence, whose first `position` tokens are already computed."""

    seq_id: int
    position: int
    tokens: Sequence[int]
    num_logits: int = 0  # logits are wanted for this many of the last


class ComputeError(Exception):
    @property
    def explained(self) -> str:
        return f"The engine failed to compute: {self}."


class Vocabulary(Protocol):
    size: int
    special_tokens: dict[str, SpecialToken]
    bos_text: str
    eos_text: str
    required_bos: int | None

    def tokenize(self, text: str) -> list[int]:
        """Tokens for plain text: never a control token."""

    def piece(self, token: int) -> bytes:
        """A token's bytes, which may be part of a character. Control tokens have none."""

    def spelling(self, token: int) -> bytes:
        """The same, but a control token is spelt out."""

    def ends_turn(self, token: int) -> bool: ...


class Logits(Protocol):
    """A score for each token. The next step overwrites them, but not a copy."""

    def copy(self) -> Self: ...


class Sampler(Protocol):
    def pick(self, logits: Logits, allowed: TokenMask | None = None) -> int: ...

    def close(self) -> None: ...


class Tile(Protocol):
    """A part of a picture that is encoded and read whole. It holds its pixels while it lives."""

    @property
    def tokens(self) -> int: ...


class Embedding(Protocol):
    """A tile as the language model reads it. Later encodings leave it as it is."""

    @property
    def tile(self) -> Tile: ...


class Projector(Protocol):
    def cut(self, picture: bytes) -> Sequence[list[int] | Tile]:
        """What stands for a PNG or JPEG in a prompt: its tiles, and the tokens that wrap them.
        Any thread may call it, also during an `encode`. Raises `RefusalError`."""

    def encode(self, tile: Tile, should_abort: Callable[[], bool]) -> Embedding | None:
        """Returns when the device is done, with `None` if it was aborted. Raises `ComputeError`."""

    def close(self) -> None: ...


class Backend(Protocol):
    """One pool of cells, each of which holds a token's state for one or more sequences."""

    cells: int
    sequences: int
    memory: MemoryKind
    window: int  # in tokens, or 0 if it has none

    def decode(
        self,
        entries: Sequence[BatchEntry],
        threads: int,
        should_abort: Callable[[], bool] | None = None,
    ) -> list[Logits] | None:
        """Returns when the device is done, with the spans' outputs in order, or `None` if it was
        aborted. After that or an error, `truncate` must cut the spans' sequences back."""

    def decode_image(self, entry: BatchEntry, encoded: Embedding, threads: int) -> None:
        """`decode` for one whole tile, which the span's tokens stand in for. It has no outputs."""

    def truncate(self, seq_id: int, count: int) -> int:
        """Drop all but a sequence's first `count` tokens. Gives how many remain: those, or 0.
        Not every model can keep a part of a tile."""

    def min_kept(self, seq_id: int) -> int:
        """`truncate` fails below this count."""

    def copy_sequence(self, source: int, target: int) -> None:
        """Let an empty sequence share all of another's cells."""

    def size(self, seq_id: int) -> int:
        """Of what `save` would give, in bytes."""

    def save(self, seq_id: int, *, partial: bool = False) -> KVState:
        """`partial` takes only what `truncate` cannot cut back: the window or the running state."""

    def restore(self, seq_id: int, state: KVState, *, partial: bool = False) -> bool:
        """Whether it worked. If not, the sequence is left empty."""

    def sampler(self, options: SamplingParams, prompt: Sequence[int]) -> Sampler: ...

    def isolated_context(self, cells: int) -> "Backend":
        """Another pool for the same model, with one sequence. Raises `ComputeError`."""

    def close(self) -> None: ...
