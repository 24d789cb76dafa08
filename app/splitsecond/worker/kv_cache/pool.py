"""Moving states into, within and out of the engine's pool, with the residency kept in step."""

from dataclasses import dataclass

from splitsecond.worker.backend import Backend
from splitsecond.worker.kv_cache.cached_prefix import OffloadedState
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.prefix_matcher import PrefixMatch
from splitsecond.worker.kv_cache.slots import Slot, SlotTable, cells_of


@dataclass(frozen=True)
class KVPool:
    backend: Backend
    residency: SlotTable
    parking: HostCache

    def fits(self, source: PrefixMatch, length: int) -> bool:
        """Whether a sequence that starts from this could grow so long, if all idle ones left."""
        trial, holding = Slot(seq_id=-1, reserved=length), source.holding
        if isinstance(holding, Slot) and self._shares_cells:
            trial.stretches = holding.stretches
            trial.cut(source.tokens)
        elif holding:  # it comes whole, and is cut afterwards
            trial.reserved = max(length, len(holding.tokens))
        residency = self.residency
        return residency.can_run_more and cells_of([*residency.busy, trial]) <= residency.cells

    def occupy(self, source: PrefixMatch, *, in_place: bool) -> Slot:
        """A busy sequence that holds what the source spares, or less if that fails."""
        holding = source.holding
        if isinstance(holding, Slot):
            resident = holding if in_place else self._copy_of(holding)
        else:
            resident = self._vacant()
        resident.is_busy = True
        self.residency.touch(resident)
        if isinstance(holding, OffloadedState):
            self.reserve(resident, len(holding.tokens))
            if self.backend.restore(resident.seq_id, holding.state):
                resident.take_contents(holding)
        self.rewind(resident, min(source.tokens, len(resident.tokens)))
        return resident

    def reserve(self, resident: Slot, length: int) -> bool:
        """Evicts idle ones to make the room. If busy ones have it, nothing changes."""
        before, resident.reserved = resident.reserved, length
        if self.residency.free_cells >= 0:
            return True
        if cells_of(self.residency.busy) > self.residency.cells:
            resident.reserved = before
            return False
        while self.residency.free_cells < 0 and (leaving := self.residency.next_to_leave()):
            self.evict(leaving)
        return True

    def rewind(self, resident: Slot, length: int) -> None:
        """To this length, or else to the last checkpoint before it."""
        seq_id, checkpoints = resident.seq_id, resident.checkpoints
        if length < self.backend.min_kept(seq_id):
            length = max((n for n in checkpoints if n <= length), default=0)
            if length and not self.backend.restore(seq_id, checkpoints[length], partial=True):
                length = 0
        resident.cut(self.backend.truncate(seq_id, length))

    def snapshot(self, resident: Slot) -> OffloadedState:
        snapshot = OffloadedState(state=self.backend.save(resident.seq_id))
        snapshot.take_name(resident)
        snapshot.take_contents(resident)
        return snapshot

    def evict(self, resident: Slot) -> None:
        if not resident.is_parked:
            self.parking.note_loss(resident)
        self.vacate(resident)

    def vacate(self, resident: Slot) -> None:
        self.backend.truncate(resident.seq_id, 0)
        self.residency.residents.remove(resident)

    @property
    def _shares_cells(self) -> bool:
        """Restoring a checkpoint gives a window cells of its own, so each counts in full."""
        return not self.backend.window

    def _vacant(self) -> Slot:
        if not self.residency.has_free_sequence and (leaving := self.residency.next_to_leave()):
            self.evict(leaving)
        return self.residency.add()

    def _copy_of(self, original: Slot) -> Slot:
        residency = self.residency
        if not residency.has_free_sequence:
            if not (leaving := residency.next_to_leave(sparing=original)):
                if not original.is_parked:  # it is the only one that can make way
                    self.parking.note_loss(original)
                return original
            self.evict(leaving)
        copy = residency.add()
        self.backend.copy_sequence(original.seq_id, copy.seq_id)
        copy.take_contents(original)
        if self._shares_cells:
            copy.stretches = dict(original.stretches)
        return copy
