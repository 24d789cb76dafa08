"""Slots: what each of the backend's sequences holds, and which to evict first. All of it is pure.

Slots that share a prefix share its cells. To count those cells once, a slot is divided into
segments, which are runs of tokens that were computed one after another into cells of their own.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix


@dataclass(eq=False, kw_only=True)
class Slot(CachedPrefix):
    seq_id: int
    # This maps each segment's identity to the position at which the segment starts.
    segments: dict[object, int] = field(default_factory=lambda: {object(): 0})
    is_busy: bool = False
    is_offloaded: bool = True  # This is also true of a slot with nothing to offload.
    reserved: int = 0  # A busy slot counts as at least this long.
    group: str | None = None
    # In an unsent message's slot, the tokens before this position were reused, not read ahead.
    read_ahead_from: int | None = None

    @property
    def is_unsent(self) -> bool:
        return self.read_ahead_from is not None

    def truncate(self, length: int) -> None:
        """Start a new segment too, because later tokens go into cells that no other slot has."""
        super().truncate(length)
        kept = {segment: start for segment, start in self.segments.items() if start < length}
        self.segments = kept | {object(): length}


class SlotTable:
    def __init__(self, cells: int, sequences: int) -> None:
        self.cells = cells
        self._sequences = range(sequences)
        self.slots: list[Slot] = []  # The least recently used comes first.

    @property
    def has_free_seq_id(self) -> bool:
        return len(self.slots) < len(self._sequences)

    @property
    def busy(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.is_busy]

    @property
    def can_run_more(self) -> bool:
        return len(self.busy) < len(self._sequences)

    @property
    def free_cells(self) -> int:
        return self.cells - count_cells(self.slots)

    def add(self) -> Slot:
        taken = {slot.seq_id for slot in self.slots}
        slot = Slot(seq_id=next(n for n in self._sequences if n not in taken))
        self.slots.append(slot)
        return slot

    def touch(self, slot: Slot) -> None:
        self.slots.remove(slot)
        self.slots.append(slot)

    def eviction_victim(self, sparing: CachedPrefix | None = None) -> Slot | None:
        """Return the least recently used idle slot, preferring one that has been offloaded."""
        idle = [slot for slot in self.slots if not slot.is_busy and slot is not sparing]
        return min(idle, key=lambda slot: not slot.is_offloaded, default=None)


def count_cells(slots: Iterable[Slot]) -> int:
    longest: dict[object, int] = {}
    for slot in slots:
        end = max(len(slot.tokens), slot.reserved)
        for segment, start in reversed(slot.segments.items()):
            longest[segment] = max(longest.get(segment, 0), end - start)
            end = start
    return sum(longest.values())
