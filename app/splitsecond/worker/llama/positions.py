"""Counts of tokens, which the worker speaks in, and the engine's positions.

They are the same but for M-RoPE models, such as Qwen-VL. Those lay a tile out as a grid, which
takes a cell for each token and only as many positions as its longer side.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from splitsecond.worker.backend import BatchEntry, KVState

_GRID = struct.Struct("<3I")
_ENDING = struct.Struct("<I8s")  # how many grids come before it, and the signature
_SIGNATURE = b"\0grids\r\n"


class _Grid(NamedTuple):
    start: int  # the count of tokens before it
    tokens: int
    positions: int


class Positions:
    def __init__(self) -> None:
        self._grids: dict[int, list[_Grid]] = {}  # only of sequences that have any

    def placed(self, entries: Sequence[BatchEntry]) -> Sequence[BatchEntry]:
        if not self._grids:
            return entries
        return [
            entry._replace(position=self.after(entry.seq_id, entry.position)) for entry in entries
        ]

    def after(self, seq_id: int, count: int) -> int:
        """The position that follows so many tokens."""
        position = count
        for grid in self._grids.get(seq_id, ()):
            if grid.start + grid.tokens <= count:
                position -= grid.tokens - grid.positions
        return position

    def count_to(self, seq_id: int, position: int) -> int:
        """How many tokens lie before a position. A grid that begins before it counts whole."""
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
        """What a saved state must end with, after the engine's own bytes."""
        if not (grids := self._grids.get(seq_id)):
            return b""
        return b"".join(_GRID.pack(*grid) for grid in grids) + _ENDING.pack(len(grids), _SIGNATURE)

    def take_trailer(self, seq_id: int, state: KVState) -> int:
        """Gives how many of the state's bytes are the engine's."""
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
