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

    def placed(self, spans: Sequence[BatchEntry]) -> Sequence[BatchEntry]:
        if not self._grids:
            return spans
        return [span._replace(position=self.after(span.sequence, span.position)) for span in spans]

    def after(self, sequence: int, count: int) -> int:
        """The position that follows so many tokens."""
        position = count
        for grid in self._grids.get(sequence, ()):
            if grid.start + grid.tokens <= count:
                position -= grid.tokens - grid.positions
        return position

    def count_to(self, sequence: int, position: int) -> int:
        """How many tokens lie before a position. A grid that begins before it counts whole."""
        count = position
        for grid in self._grids.get(sequence, ()):
            if grid.start < count:
                count = max(count - grid.positions, grid.start) + grid.tokens
        return count

    def add_grid(self, sequence: int, start: int, tokens: int, positions: int) -> None:
        self._set(sequence, [*self._grids.get(sequence, ()), _Grid(start, tokens, positions)])

    def keep(self, sequence: int, count: int) -> None:
        if grids := self._grids.get(sequence):
            self._set(sequence, [grid for grid in grids if grid.start < count])

    def copy(self, source: int, target: int) -> None:
        self._set(target, self._grids.get(source, []))

    def trailer(self, sequence: int) -> bytes:
        """What a saved state must end with, after the engine's own bytes."""
        if not (grids := self._grids.get(sequence)):
            return b""
        return b"".join(_GRID.pack(*grid) for grid in grids) + _ENDING.pack(len(grids), _SIGNATURE)

    def take_trailer(self, sequence: int, state: KVState) -> int:
        """Gives how many of the state's bytes are the engine's."""
        start = end = len(state)
        if state[-len(_SIGNATURE) :] == _SIGNATURE:
            end -= _ENDING.size
            start = end - _GRID.size * _ENDING.unpack_from(state, end)[0]
        self._set(sequence, [_Grid(*grid) for grid in _GRID.iter_unpack(state[start:end])])
        return start

    def _set(self, sequence: int, grids: list[_Grid]) -> None:
        if grids:
            self._grids[sequence] = grids
        else:
            self._grids.pop(sequence, None)
