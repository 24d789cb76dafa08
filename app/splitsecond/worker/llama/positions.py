"""Converting between the worker's token counts and llama.cpp's positions.

They differ only for M-RoPE models, such as Qwen-VL. Those lay a tile out as a grid, which takes a
cell for each token but only as many positions as its longer side.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from splitsecond.worker.backend import BatchEntry, KVState

_GRID = struct.Struct("<3I")
_ENDING = struct.Struct("<I8s")  # This holds the number of grids before it, and the signature.
_SIGNATURE = b"\0grids\r\n"


class _Grid(NamedTuple):
    start: int  # This many tokens come before the grid.
    tokens: int
    positions: int


class Positions:
    def __init__(self) -> None:
        self._grids: dict[int, list[_Grid]] = {}  # A sequence without grids has no entry.

    def placed(self, entries: Sequence[BatchEntry]) -> Sequence[BatchEntry]:
        if not self._grids:
            return entries
        return [e._replace(position=self.after(e.seq_id, e.position)) for e in entries]

    def after(self, seq_id: int, count: int) -> int:
        """Return the position that follows a sequence's first `count` tokens."""
        position = count
        for grid in self._grids.get(seq_id, ()):
            if grid.start + grid.tokens <= count:
                position -= grid.tokens - grid.positions
        return position

    def count_to(self, seq_id: int, position: int) -> int:
        """Count the tokens before a position, with the whole of any grid that starts before it."""
        count = position
        for grid in self._grids.get(seq_id, ()):
            if grid.start < count:
                count = max(count - grid.positions, grid.start) + grid.tokens
        return count

    def add_grid(self, seq_id: int, start: int, tokens: int, positions: int) -> None:
        self._set(seq_id, [*self._grids.get(seq_id, ()), _Grid(start, tokens, positions)])

    def truncate(self, seq_id: int, count: int) -> None:
        if grids := self._grids.get(seq_id):
            self._set(seq_id, [grid for grid in grids if grid.start < count])

    def copy(self, source: int, target: int) -> None:
        self._set(target, self._grids.get(source, []))

    def trailer(self, seq_id: int) -> bytes:
        """Return the grids as bytes to append to llama.cpp's saved state."""
        if not (grids := self._grids.get(seq_id)):
            return b""
        return b"".join(_GRID.pack(*grid) for grid in grids) + _ENDING.pack(len(grids), _SIGNATURE)

    def take_trailer(self, seq_id: int, state: KVState) -> int:
        """Restore the grids from a saved state, and return the size of llama.cpp's part of it."""
        start = end = len(state)
        if state[-len(_SIGNATURE) :] == _SIGNATURE:
            end -= _ENDING.size
            start = end - _GRID.size * _ENDING.unpack_from(state, end)[0]
        self._set(seq_id, [_Grid(*grid) for grid in _GRID.iter_unpack(state[start:end])])
        return start

    def _set(self, seq_id: int, grids: list[_Grid]) -> None:
        if grids:
            self._grids[seq_id] = grids
        else:
            self._grids.pop(seq_id, None)
