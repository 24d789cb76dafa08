"""Slots: what each of the backend's sequences holds in the pool of KV cells, and which to evict.

Slots that share a prefix share its cells. To count those cells once, a slot is divided into
segments, which are runs of tokens that were computed one after another into cells of their own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from splitsecond.protocol.cache import CacheTier
from splitsecond.worker.backend import Backend, KVState
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix, OffloadedState
from splitsecond.worker.kv_cache.host_cache import HostCache

# Restoring this many tokens takes as long as prefilling one. On a CPU it is several hundred.
RESTORED_PER_COMPUTED = 100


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
    state: KVState | None = None  # This is set while compaction has the slot swapped out.

    @property
    def length(self) -> int:
        return max(len(self.tokens), self.reserved)

    @property
    def is_unsent(self) -> bool:
        return self.read_ahead_from is not None

    def truncate(self, length: int) -> None:
        """Start a new segment too, because later tokens go into cells that no other slot has."""
        super().truncate(length)
        kept = {segment: start for segment, start in self.segments.items() if start < length}
        self.segments = kept | {object(): length}

    def unshare(self) -> None:
        self.segments = {object(): 0}


class PrefixMatch(NamedTuple):
    prefix: CachedPrefix | None = None
    tokens: int = 0  # This many of the prompt's tokens need no prefill.
    tier: CacheTier | None = None  # This is None for a prefix that is in a slot.
    is_own: bool = False  # The prefix is from the request's own chat.

    @property
    def score(self) -> tuple[float, bool]:
        is_restored = self.tier or (isinstance(self.prefix, Slot) and self.prefix.state is not None)
        restored = len(self.prefix.tokens) if self.prefix and is_restored else 0
        return self.tokens - restored / RESTORED_PER_COMPUTED, self.is_own


@dataclass(eq=False)
class SlotTable:
    """The slots in use. Every change to the backend's sequences is mirrored here."""

    backend: Backend
    host_cache: HostCache
    before_restoring: Callable[[], None]
    before_losing: Callable[[Slot], None]  # This may still offload the slot.
    slots: list[Slot] = field(default_factory=list)  # The least recently used comes first.
    # The backend takes the first free cell, so it uses none beyond the most that were ever held.
    peak_cells: int = 0

    @property
    def busy(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.is_busy]

    @property
    def can_run_more(self) -> bool:
        return len(self.busy) < self.backend.sequences

    @property
    def free_cells(self) -> int:
        return self.backend.cells - count_cells(self.slots)

    def touch(self, slot: Slot) -> None:
        self.slots.remove(slot)
        self.slots.append(slot)

    def fits(self, match: PrefixMatch, length: int) -> bool:
        """Return whether the match could grow to `length` if every idle slot were evicted."""
        trial = Slot(seq_id=-1, reserved=length)
        prefix = match.prefix
        if isinstance(prefix, Slot) and self._shares_cells:
            trial.segments = prefix.segments
            trial.truncate(match.tokens)
        elif prefix:  # The state arrives whole, and is truncated afterwards.
            trial.reserved = max(length, len(prefix.tokens))
        return self.can_run_more and count_cells([*self.busy, trial]) <= self.backend.cells

    def occupy(self, match: PrefixMatch, *, in_place: bool) -> Slot:
        """Return a busy slot that holds the matched tokens, or fewer if restoring them fails."""
        prefix = match.prefix
        if isinstance(prefix, Slot):
            if prefix.state is not None:
                self._make_resident(prefix)
            slot = prefix if in_place else self._copy_of(prefix)
        else:
            slot = self._empty_slot()
        slot.is_busy = True
        self.touch(slot)
        if isinstance(prefix, OffloadedState):
            self.reserve(slot, len(prefix.tokens))
            self.before_restoring()
            if self.backend.restore(slot.seq_id, prefix.state):
                slot.copy_contents(prefix)
        self.rewind(slot, min(match.tokens, len(slot.tokens)))
        return slot

    def reserve(self, slot: Slot, length: int) -> bool:
        """Evict idle slots to make room. If busy slots hold it, change nothing and return False."""
        before, slot.reserved = slot.reserved, length
        if count_cells(self.busy) > self.backend.cells:
            slot.reserved = before
            return False
        self.evict_excess()
        resident = (slot for slot in self.slots if slot.state is None)
        self.peak_cells = max(self.peak_cells, count_cells(resident))
        return True

    def evict_excess(self) -> None:
        while self.free_cells < 0 and (victim := self._eviction_victim()):
            self._evict(victim)

    def rewind(self, slot: Slot, length: int) -> None:
        """Truncate a slot to `length`, or else to its last checkpoint before that."""
        seq_id = slot.seq_id
        checkpoints = slot.checkpoints
        if length < self.backend.min_kept(seq_id):
            length = max((n for n in checkpoints if n <= length), default=0)
            if length and not self.backend.restore(seq_id, checkpoints[length], partial=True):
                length = 0
        slot.truncate(self.backend.truncate(seq_id, length))

    def swap_in(self, slot: Slot) -> None:
        is_restored = slot.state is None or self.backend.restore(slot.seq_id, slot.state)
        assert is_restored, "it came from this pool, and its cells were kept free"
        slot.state = None

    def size(self, slot: Slot) -> int:
        return self.backend.size(slot.seq_id) if slot.state is None else len(slot.state)

    def save(self, slot: Slot) -> OffloadedState:
        state = self.backend.save(slot.seq_id) if slot.state is None else slot.state
        offloaded = OffloadedState(state=state)
        offloaded.copy_identity(slot)
        offloaded.copy_contents(slot)
        return offloaded

    def free(self, slot: Slot) -> None:
        self.backend.truncate(slot.seq_id, 0)
        self.slots.remove(slot)
        if not self.slots:
            self.peak_cells = 0

    @property
    def _is_full(self) -> bool:
        return len(self.slots) == self.backend.sequences

    @property
    def _shares_cells(self) -> bool:
        # Restoring a checkpoint gives a sliding window its own cells, so each slot counts in full.
        return not self.backend.window

    def _eviction_victim(self, sparing: Slot | None = None) -> Slot | None:
        """Return the least recently used idle slot, preferring an offloaded one and no agent's."""
        idle = [slot for slot in self.slots if not slot.is_busy and slot is not sparing]
        agents = self.host_cache.agent_chats
        return min(idle, key=lambda slot: (slot in agents, not slot.is_offloaded), default=None)

    def _evict(self, slot: Slot) -> None:
        self._give_up(slot)
        self.free(slot)

    def _give_up(self, slot: Slot) -> None:
        self.before_losing(slot)
        if not slot.is_offloaded:
            self.host_cache.record_eviction(slot)

    def _make_resident(self, slot: Slot) -> None:
        self.peak_cells += len(slot.tokens)
        slot.is_busy = True  # If the pool is compacted now, that swaps the slot in.
        self.before_restoring()
        slot.is_busy = False
        self.swap_in(slot)

    def _empty_slot(self, sparing: Slot | None = None) -> Slot:
        victim = self._eviction_victim(sparing) if self._is_full else None
        if victim:
            self._evict(victim)
        taken = {slot.seq_id for slot in self.slots}
        slot = Slot(seq_id=min(set(range(self.backend.sequences)) - taken))
        self.slots.append(slot)
        return slot

    def _copy_of(self, original: Slot) -> Slot:
        agents = self.host_cache.agent_chats
        victim = self._eviction_victim(sparing=original)
        if self._is_full and (not victim or (victim in agents and original not in agents)):
            # No other slot can be spared, so the original is taken over instead of copied.
            self._give_up(original)
            return original
        copy = self._empty_slot(sparing=original)
        self.backend.copy_sequence(original.seq_id, copy.seq_id)
        copy.copy_contents(original)
        if self._shares_cells:
            copy.segments = dict(original.segments)
        return copy


def count_cells(slots: Iterable[Slot]) -> int:
    longest: dict[object, int] = {}
    for slot in slots:
        end = slot.length
        for segment, start in reversed(slot.segments.items()):
            longest[segment] = max(longest.get(segment, 0), end - start)
            end = start
    return sum(longest.values())
