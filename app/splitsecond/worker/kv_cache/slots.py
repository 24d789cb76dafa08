"""What each of the engine's sequences holds, how many cells that takes, and who leaves first. Pure.

Sequences that share a prefix share its cells. To count those once, each is seen as a row of
stretches: tokens that were computed one after another into cells of their own.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix


@dataclass(eq=False, kw_only=True)
class Slot(CachedPrefix):
    seq_id: int
    stretches: dict[object, int] = field(default_factory=lambda: {object(): 0})  # and their starts
    is_busy: bool = False
    is_parked: bool = True  # or has nothing to park
    reserved: int = 0  # while it is busy, it is counted as at least this long
    group: str | None = None
    # For a draft: how many of its tokens were reused, rather than read ahead.
    ahead_from: int | None = None

    def cut(self, length: int) -> None:
        """What is computed next goes into new cells, whoever else holds the old ones."""
        super().cut(length)
        kept = {stretch: start for stretch, start in self.stretches.items() if start < length}
        self.stretches = kept | {object(): length}


class SlotTable:
    def __init__(self, cells: int, sequences: int) -> None:
        self.cells = cells
        self._sequences = range(sequences)
        self.residents: list[Slot] = []  # the least recently used first

    @property
    def has_free_sequence(self) -> bool:
        return len(self.residents) < len(self._sequences)

    @property
    def busy(self) -> list[Slot]:
        return [resident for resident in self.residents if resident.is_busy]

    @property
    def can_run_more(self) -> bool:
        return len(self.busy) < len(self._sequences)

    @property
    def free_cells(self) -> int:
        return self.cells - cells_of(self.residents)

    def add(self) -> Slot:
        taken = {resident.seq_id for resident in self.residents}
        resident = Slot(seq_id=next(n for n in self._sequences if n not in taken))
        self.residents.append(resident)
        return resident

    def touch(self, resident: Slot) -> None:
        self.residents.remove(resident)
        self.residents.append(resident)

    def next_to_leave(self, sparing: CachedPrefix | None = None) -> Slot | None:
        """The longest unused of those that lose nothing by it, or else of the rest."""
        idle = [r for r in self.residents if not r.is_busy and r is not sparing]
        return min(idle, key=lambda resident: not resident.is_parked, default=None)


def cells_of(residents: Iterable[Slot]) -> int:
    longest: dict[object, int] = {}
    for resident in residents:
        end = max(len(resident.tokens), resident.reserved)
        for stretch, start in reversed(resident.stretches.items()):
            longest[stretch] = max(longest.get(stretch, 0), end - start)
            end = start
    return sum(longest.values())
