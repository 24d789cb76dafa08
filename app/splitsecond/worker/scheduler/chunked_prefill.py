"""How many tokens each request gets in the next step. Pure.

Replies that are being written go first, with a token each. The rest of the step goes to the prompt
with the least left to read: at full speed if nobody is writing, and otherwise by a time budget.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# On a CPU, attention over fewer tokens than this takes a path that is up to twice as dear.
TILE = 64
PIECE_NS = 200_000_000
MAX_PIECE_NS = 600_000_000  # on a slow model, up to this is spent to fill a tile
MIN_PIECE, MAX_TILES = 8, 8
MAX_PASSED_OVER = 3  # steps in a row, for the oldest prompt


class TokenDemand(NamedTuple):
    lacking: int
    depth: int = 0
    chunk: int = 1
    is_chunk_fixed: bool = True
    passed_over: int = 0
    next_stop: int | None = None  # it must pause after this many, for a checkpoint or a picture


def plan_step(wants: Sequence[TokenDemand], token_ns: Callable[[int], float]) -> list[int]:
    """`wants` come oldest first. `token_ns` is what reading a token costs at some depth."""
    counts = [int(want.chunk == 1) for want in wants]
    writers = sum(counts)
    readers = [index for index, count in enumerate(counts) if not count]
    if not readers:
        return counts
    is_overdue = wants[readers[0]].passed_over >= MAX_PASSED_OVER
    first, *others = readers if is_overdue else sorted(readers, key=lambda n: wants[n].lacking)
    want = wants[first]
    room = min(want.chunk, _piece(want, writers, token_ns(want.depth))) if writers else want.chunk
    if not (writers or want.is_chunk_fixed) and want.lacking < room + TILE:
        room = max(room, want.lacking)
    counts[first] = min(room, want.lacking, want.next_stop or room)
    room -= counts[first]
    # A part of another prompt would only delay this one's first token.
    for index in others:
        other = wants[index]
        if other.lacking <= min(room, other.chunk, other.next_stop or room):
            counts[index] = other.lacking
            room -= other.lacking
    return counts


def _piece(want: TokenDemand, writers: int, token_ns: float) -> int:
    if TILE * token_ns > MAX_PIECE_NS:
        return max(MIN_PIECE, int(MAX_PIECE_NS / token_ns))
    unit = TILE - writers
    most = unit * min(MAX_TILES, max(1, int(PIECE_NS / (TILE * token_ns))))
    # What is left over from whole tiles goes first, while the prompt is shallow and it costs least.
    return most if want.lacking <= most else most - (-want.lacking) % unit
