"""Moving states into, within and out of the engine's pool, with the residency kept in step."""

from dataclasses import dataclass

from splitsecond.worker.backend import Backend
from splitsecond.worker.kv_cache.cached_prefix import OffloadedState
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.prefix_matcher import PrefixMatch
from splitsecond.worker.kv_cache.slots import Slot, SlotTable, count_cells


@dataclass(frozen=True)
class KVPool:
    backend: Backend
    slot_table: SlotTable
    host_cache: HostCache

    def fits(self, match: PrefixMatch, length: int) -> bool:
        """Whether a sequence that starts from this could grow so long, if all idle ones left."""
        trial, prefix = Slot(seq_id=-1, reserved=length), match.prefix
        if isinstance(prefix, Slot) and self._shares_cells:
            trial.segments = prefix.segments
            trial.truncate(match.tokens)
        elif prefix:  # it comes whole, and is cut afterwards
            trial.reserved = max(length, len(prefix.tokens))
        slot_table = self.slot_table
        return (
            slot_table.can_run_more and count_cells([*slot_table.busy, trial]) <= slot_table.cells
        )

    def occupy(self, match: PrefixMatch, *, in_place: bool) -> Slot:
        """A busy sequence that holds what the source spares, or less if that fails."""
        prefix = match.prefix
        if isinstance(prefix, Slot):
            slot = prefix if in_place else self._copy_of(prefix)
        else:
            slot = self._vacant()
        slot.is_busy = True
        self.slot_table.touch(slot)
        if isinstance(prefix, OffloadedState):
            self.reserve(slot, len(prefix.tokens))
            if self.backend.restore(slot.seq_id, prefix.state):
                slot.copy_contents(prefix)
        self.rewind(slot, min(match.tokens, len(slot.tokens)))
        return slot

    def reserve(self, slot: Slot, length: int) -> bool:
        """Evicts idle ones to make the room. If busy ones have it, nothing changes."""
        before, slot.reserved = slot.reserved, length
        if self.slot_table.free_cells >= 0:
            return True
        if count_cells(self.slot_table.busy) > self.slot_table.cells:
            slot.reserved = before
            return False
        while self.slot_table.free_cells < 0 and (leaving := self.slot_table.eviction_victim()):
            self.evict(leaving)
        return True

    def rewind(self, slot: Slot, length: int) -> None:
        """To this length, or else to the last checkpoint before it."""
        seq_id, checkpoints = slot.seq_id, slot.checkpoints
        if length < self.backend.min_kept(seq_id):
            length = max((n for n in checkpoints if n <= length), default=0)
            if length and not self.backend.restore(seq_id, checkpoints[length], partial=True):
                length = 0
        slot.truncate(self.backend.truncate(seq_id, length))

    def save(self, slot: Slot) -> OffloadedState:
        offloaded = OffloadedState(state=self.backend.save(slot.seq_id))
        offloaded.copy_identity(slot)
        offloaded.copy_contents(slot)
        return offloaded

    def evict(self, slot: Slot) -> None:
        if not slot.is_offloaded:
            self.host_cache.record_eviction(slot)
        self.free(slot)

    def free(self, slot: Slot) -> None:
        self.backend.truncate(slot.seq_id, 0)
        self.slot_table.slots.remove(slot)

    @property
    def _shares_cells(self) -> bool:
        """Restoring a checkpoint gives a window cells of its own, so each counts in full."""
        return not self.backend.window

    def _vacant(self) -> Slot:
        if not self.slot_table.has_free_seq_id and (leaving := self.slot_table.eviction_victim()):
            self.evict(leaving)
        return self.slot_table.add()

    def _copy_of(self, original: Slot) -> Slot:
        slot_table = self.slot_table
        if not slot_table.has_free_seq_id:
            if not (leaving := slot_table.eviction_victim(sparing=original)):
                if not original.is_offloaded:  # it is the only one that can make way
                    self.host_cache.record_eviction(original)
                return original
            self.evict(leaving)
        copy = slot_table.add()
        self.backend.copy_sequence(original.seq_id, copy.seq_id)
        copy.copy_contents(original)
        if self._shares_cells:
            copy.segments = dict(original.segments)
        return copy
