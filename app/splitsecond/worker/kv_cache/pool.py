"""The pool of KV cells. Every change to the backend's sequences is mirrored in the slot table."""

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
        """Return whether the match could grow to `length` if every idle slot were evicted."""
        trial = Slot(seq_id=-1, reserved=length)
        prefix = match.prefix
        if isinstance(prefix, Slot) and self._shares_cells:
            trial.segments = prefix.segments
            trial.truncate(match.tokens)
        elif prefix:  # The state arrives whole, and is truncated afterwards.
            trial.reserved = max(length, len(prefix.tokens))
        table = self.slot_table
        return table.can_run_more and count_cells([*table.busy, trial]) <= table.cells

    def occupy(self, match: PrefixMatch, *, in_place: bool) -> Slot:
        """Return a busy slot that holds the matched tokens, or fewer if restoring them fails."""
        prefix = match.prefix
        if isinstance(prefix, Slot):
            slot = prefix if in_place else self._copy_of(prefix)
        else:
            slot = self._empty_slot()
        slot.is_busy = True
        self.slot_table.touch(slot)
        if isinstance(prefix, OffloadedState):
            self.reserve(slot, len(prefix.tokens))
            if self.backend.restore(slot.seq_id, prefix.state):
                slot.copy_contents(prefix)
        self.rewind(slot, min(match.tokens, len(slot.tokens)))
        return slot

    def reserve(self, slot: Slot, length: int) -> bool:
        """Evict idle slots to make room. If busy slots hold it, change nothing and return False."""
        before, slot.reserved = slot.reserved, length
        if self.slot_table.free_cells >= 0:
            return True
        if count_cells(self.slot_table.busy) > self.slot_table.cells:
            slot.reserved = before
            return False
        while victim := self.slot_table.eviction_victim():
            self._evict(victim)
            if self.slot_table.free_cells >= 0:
                break
        return True

    def rewind(self, slot: Slot, length: int) -> None:
        """Truncate a slot to `length`, or else to its last checkpoint before that."""
        seq_id = slot.seq_id
        checkpoints = slot.checkpoints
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

    def free(self, slot: Slot) -> None:
        self.backend.truncate(slot.seq_id, 0)
        self.slot_table.slots.remove(slot)

    @property
    def _shares_cells(self) -> bool:
        # Restoring a checkpoint gives a sliding window its own cells, so each slot counts in full.
        return not self.backend.window

    def _evict(self, slot: Slot) -> None:
        if not slot.is_offloaded:
            self.host_cache.record_eviction(slot)
        self.free(slot)

    def _empty_slot(self) -> Slot:
        victim = None if self.slot_table.has_free_seq_id else self.slot_table.eviction_victim()
        if victim:
            self._evict(victim)
        return self.slot_table.add()

    def _copy_of(self, original: Slot) -> Slot:
        if not self.slot_table.has_free_seq_id:
            if not (victim := self.slot_table.eviction_victim(sparing=original)):
                # The original is the only idle slot, so it is taken over instead of copied.
                if not original.is_offloaded:
                    self.host_cache.record_eviction(original)
                return original
            self._evict(victim)
        copy = self.slot_table.add()
        self.backend.copy_sequence(original.seq_id, copy.seq_id)
        copy.copy_contents(original)
        if self._shares_cells:
            copy.segments = dict(original.segments)
        return copy
