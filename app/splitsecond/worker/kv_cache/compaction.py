"""Compaction, which keeps idle chats from slowing the active ones.

Without flash attention, a step attends to every cell up to the last one in use, and masks those of
other sequences. Compaction swaps idle slots out to host memory, and moves busy ones to the start of
the pool. A swapped slot still counts its cells, so that it is matched and evicted like any other.
"""

from typing import NamedTuple

from splitsecond.worker.backend import KVState
from splitsecond.worker.kv_cache.slots import Slot, SlotTable

RELEASED_SHARE = 1 / 4  # Pages are slow to get back, so only this much waste is worth releasing.


class MinWaste(NamedTuple):
    cells: int
    share_of_moved: float


# Moving a cell costs about as much as a few steps' attention to it.
BEFORE_STARTING = MinWaste(64, 1 / 4)
# Replies that decode together have scattered cells, which cost far more to move.
WHILE_RUNNING = MinWaste(512, 1)


def compact(table: SlotTable, minimum: MinWaste) -> bool:
    """Compact the pool if enough of it is wasted, and return whether it was."""
    backend = table.backend
    busy = table.busy
    # Slots that share a prefix each get their own copy of it.
    needed = sum(slot.length for slot in busy)
    wasted = table.peak_cells - needed
    moved = sum(len(slot.tokens) for slot in busy)
    if not busy or wasted < max(minimum.cells, minimum.share_of_moved * moved):
        return False
    superseded = _superseded(table.slots)
    irreplaceable = (s for s in table.slots if s not in superseded and not _may_evict(s, table))
    if sum(slot.length for slot in irreplaceable) > backend.cells:
        return False
    for slot in superseded:
        table.free(slot)
    for slot in table.slots:
        slot.unshare()
    table.evict_excess()
    resident = [slot for slot in table.slots if slot.tokens and slot.state is None]
    states = [_state_of(slot, table) for slot in resident]
    for slot, state in zip(resident, states, strict=True):
        backend.truncate(slot.seq_id, 0)
        slot.state = state
    if wasted > RELEASED_SHARE * backend.cells:
        backend.clear()
    table.peak_cells = needed
    for slot in busy:
        table.swap_in(slot)
    return True


def _may_evict(slot: Slot, table: SlotTable) -> bool:
    is_safe = slot not in table.host_cache.agent_chats or table.host_cache.holds(slot)
    return is_safe and slot.is_offloaded and not slot.is_busy


def _superseded(slots: list[Slot]) -> list[Slot]:
    """Return a chat's other answers, which are not worth a copy of its prompt each."""
    answers = [slot for slot in slots if not (slot.is_busy or slot.is_unsent)]
    latest = {slot.key: slot for slot in answers}
    return [slot for slot in answers if slot is not latest[slot.key]]


def _state_of(slot: Slot, table: SlotTable) -> KVState:
    """Return the slot's state, without another copy if it has been offloaded."""
    if table.host_cache.holds(slot):
        return table.host_cache.states[slot.key].state
    return table.backend.save(slot.seq_id)
