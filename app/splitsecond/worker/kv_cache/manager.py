"""The prefix cache, as the scheduler sees it.

A request gets a slot that holds the longest cached prefix of its prompt. When the request ends, the
slot keeps its tokens until it is evicted, and is copied to host memory so that the chat survives.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from splitsecond.protocol.cache import CacheCheck, CacheUsage
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, Vocabulary
from splitsecond.worker.kv_cache import checkpoints, compaction
from splitsecond.worker.kv_cache.agent_chats import has_calls
from splitsecond.worker.kv_cache.cached_prefix import OffloadedState
from splitsecond.worker.kv_cache.compaction import BEFORE_STARTING, WHILE_RUNNING
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.offload_policy import OffloadPolicy
from splitsecond.worker.kv_cache.prefix_matcher import PrefixMatcher, check_cache
from splitsecond.worker.kv_cache.slots import PrefixMatch, Slot, SlotTable, count_cells
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel

SPARE_SHARE = 1 / 4


class Allocation(NamedTuple):
    backend: Backend
    slot: Slot
    check: CacheCheck
    checkpoint_lengths: set[int]
    read_ahead_tokens: int = 0


class Offload(NamedTuple):
    slot: Slot
    took_ns: int


@dataclass(eq=False)
class KVCacheManager:
    backend: Backend
    vocabulary: Vocabulary
    host_cache: HostCache
    offload_policy: OffloadPolicy
    prefill_costs: PrefillCostModel
    clock: Clock
    attends_to_pool: bool = False
    pending_offloads: list[Slot] = field(default_factory=list)
    _isolated: dict[Slot, Backend] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.mode = self.offload_policy.mode
        self.agent_chats = self.host_cache.agent_chats
        self.slot_table = SlotTable(
            self.backend, self.host_cache, self._compact_for_start, self._offload_before_losing
        )
        self.matcher = PrefixMatcher(self.slot_table)

    def allocate(
        self, request: WorkerRequest, match: PrefixMatch, length: int
    ) -> Allocation | None:
        """Return a slot with the prompt's cached prefix, or None if it cannot grow to `length`."""
        if not self.slot_table.fits(match, length):
            return None
        match = self.matcher.best_with_disk(request, match, length)
        lost_tokens = self.matcher.lost_tokens(request, match)
        check = check_cache(request, match, lost_tokens > 0, self.vocabulary)
        # These two outcomes were counted when their prefix was first allocated.
        if check.outcome not in ("read_ahead", "fellow"):
            is_restored = match.tier and match.is_own
            self._record_saving(request, match.tokens if is_restored else lost_tokens)
        lengths = self._checkpoint_lengths(request, match)
        slot, read_ahead_tokens = self._occupy(request, match)
        self._compact_for_start()
        return Allocation(self.backend, slot, check, lengths, read_ahead_tokens)

    def allocate_isolated(self, cells: int) -> Allocation | None:
        """Return a slot in a context of its own, or None if too many such contexts are open.

        A seeded request needs one. Sums over shared cells round differently in another order, and
        other requests change that order.
        """
        total_cells = cells + sum(backend.cells for backend in self._isolated.values())
        if total_cells > self.backend.cells or len(self._isolated) >= self.backend.sequences:
            return None
        slot = Slot(seq_id=0)
        self._isolated[slot] = self.backend.isolated_context(cells)
        return Allocation(self._isolated[slot], slot, CacheCheck("seeded"), set())

    def compact(self) -> bool:
        """Compact the pool beside running sequences, if that would pay. Return whether it did."""
        return self.attends_to_pool and compaction.compact(self.slot_table, WHILE_RUNNING)

    @property
    def can_put_off_offloads(self) -> bool:
        """Return whether copying is slow enough to stall a reply, and no eviction is near."""
        are_few = len(self.pending_offloads) < SPARE_SHARE * self.backend.sequences
        if not (self.attends_to_pool and are_few):
            return False
        return self.slot_table.free_cells > SPARE_SHARE * self.backend.cells

    def checkpoint(self, slot: Slot) -> None:
        slot.checkpoints[len(slot.tokens)] = self.backend.save(slot.seq_id, partial=True)
        slots = sorted(self.slot_table.slots, key=self.agent_chats.__contains__)
        checkpoints.thin_out(slots, self.host_cache.budget_bytes)

    def free(self, slot: Slot, *, is_awaited: bool = False) -> None:
        """Make a slot idle. Its tokens stay cached until it is evicted.

        If other answers to its prompt await the slot, it stays even when the cache is off.
        """
        if isolated := self._isolated.pop(slot, None):
            isolated.close()
            return
        slot.is_busy = False
        slot.reserved = 0
        # A step that was aborted or failed may have left some of its tokens behind.
        self.slot_table.rewind(slot, len(slot.tokens))
        self.slot_table.touch(slot)
        if not slot.tokens:
            self.slot_table.free(slot)
        elif self.mode == "off":
            if not is_awaited:
                self._drop_idle()
        elif not slot.is_unsent:
            slot.is_offloaded = False
            others = [other for other in self._still_pending() if other.key != slot.key]
            self.pending_offloads = [*others, slot]

    def offload(self, slot: Slot) -> OffloadedState:
        """Move a preempted sequence's state out of the pool, and return it."""
        state = self.slot_table.save(slot)
        self.slot_table.free(slot)
        return state

    def can_restore(self, state: OffloadedState, length: int) -> bool:
        return self.slot_table.fits(PrefixMatch(state, len(state.tokens)), length)

    def restore(self, state: OffloadedState, prompt_length: int, length: int) -> Slot:
        """Return a busy slot for a preempted sequence. It is empty if the backend failed."""
        match = PrefixMatch(state, len(state.tokens))
        slot = self.slot_table.occupy(match, in_place=False)
        slot.copy_identity(state)
        slot.prompt_length = prompt_length
        self.slot_table.reserve(slot, length)
        return slot

    def offload_pending(self) -> Offload | None:
        """Copy the most recently freed slot that needs it to host memory."""
        self.pending_offloads = self._still_pending()
        while self.pending_offloads:
            if offload := self._copy_if_allowed(self.pending_offloads.pop()):
                return offload
        return None

    def drop_unsent(self, conversation: str) -> None:
        for slot in self._idle_slots(conversation):
            if slot.is_unsent:
                self.slot_table.free(slot)

    def forget(self, conversation: str) -> None:
        """Drop a conversation from every tier. Its sequences must have finished."""
        for slot in self._idle_slots(conversation):
            self.slot_table.free(slot)
        self.host_cache.forget(conversation)
        self.pending_offloads = self._still_pending()

    def clear(self) -> None:
        self._drop_idle()
        if not self.slot_table.slots:
            self.backend.clear()
        self.host_cache.clear()
        self.pending_offloads.clear()

    def usage(self) -> CacheUsage:
        slots = self.slot_table.slots
        tokens = sum(len(slot.tokens) for slot in slots)
        # A sequence that is prefilling has reserved more cells than it holds.
        cells = min(count_cells(slots), tokens)
        unshared_bytes = sum(map(self.slot_table.size, slots))
        disk = self.host_cache.disk
        return CacheUsage(
            self.mode,
            len({slot.key for slot in slots}),
            cells,
            unshared_bytes * cells // (tokens or 1) + checkpoints.bytes_in(slots),
            self.backend.cells,
            self.host_cache.usage(),
            disk.usage() if disk else None,
            self.offload_policy.verdict,
        )

    def close(self) -> None:
        """Write saved conversations to disk, the latest first in case time runs out."""
        disk = self.host_cache.disk
        if self.mode == "off" or not disk:
            return
        latest: dict[str, Slot | OffloadedState] = dict(self.host_cache.states)
        for slot in self.slot_table.slots:
            if slot.is_busy:  # Its last step may have been aborted.
                self.slot_table.rewind(slot, len(slot.tokens))
            if slot.tokens and not slot.is_unsent:
                latest.pop(slot.key, None)
                latest[slot.key] = slot
        disk.close(
            self.slot_table.save(prefix) if isinstance(prefix, Slot) else prefix
            for prefix in reversed(latest.values())
            if prefix.may_persist
        )

    def _checkpoint_lengths(self, request: WorkerRequest, match: PrefixMatch) -> set[int]:
        if self.backend.memory == "full" or self.mode == "off":
            return set()
        has_tools = bool(request.body.tools)
        lengths = checkpoints.lengths_for(
            request.prompt, self.vocabulary.ends_turn, has_tools=has_tools
        )
        # Where a program's prompts have parted once, they are likely to part again.
        may_branch = request.sampling_params.reuse and not request.body.conversation
        if may_branch and (length := self.matcher.branch_point(request, match)):
            lengths.add(length)
        return lengths

    def _occupy(self, request: WorkerRequest, match: PrefixMatch) -> tuple[Slot, int]:
        """Return a busy slot with the matched tokens, and how many of them were read ahead."""
        body = request.body
        origin = match.prefix if isinstance(match.prefix, Slot) else None
        read_ahead_from = origin.read_ahead_from if origin else None
        key = body.conversation or body.id
        in_place = False
        if match.prefix and match.is_own and not (origin and origin.is_busy):
            key = match.prefix.key
            # An unsent message works on a copy of its chat's slot, because it may never be sent.
            in_place = read_ahead_from is not None or not request.is_unsent
        self.agent_chats.start(request, match.prefix)
        slot = self.slot_table.occupy(match, in_place=in_place)
        cached = len(slot.tokens)
        reused = cached if read_ahead_from is None else min(cached, read_ahead_from)
        slot.key = key
        slot.conversation = body.conversation
        slot.may_persist = body.may_persist
        slot.cache_salt = body.cache_salt
        slot.group = body.group
        slot.read_ahead_from = reused if request.is_unsent else None
        slot.is_offloaded = True
        if has_calls(request):
            self.agent_chats.add(slot)
        if cached < len(request.prompt):
            slot.prompt_length = len(request.prompt)
            slot.logits = None
        for outdated in self._idle_slots(body.conversation):
            may_await_a_tool = bool(body.tools) and body.is_in(outdated.group)
            if outdated.is_unsent or not (request.is_unsent or may_await_a_tool):
                self.slot_table.free(outdated)
        self.slot_table.reserve(slot, len(request.prompt))
        return slot, cached - reused

    def _copy_if_allowed(self, slot: Slot) -> Offload | None:
        return self._copy_to_host(slot) if self.offload_policy.allows_offload else None

    def _copy_to_host(self, slot: Slot) -> Offload | None:
        if self.mode == "off" or not self._fits_a_tier(slot):
            return None
        started_ns = self.clock()
        self.host_cache.put(self.slot_table.save(slot))
        slot.is_offloaded = True
        took_ns = self.clock() - started_ns
        self.offload_policy.record_offload(len(slot.tokens), took_ns)
        return Offload(slot, took_ns)

    def _offload_before_losing(self, slot: Slot) -> None:
        if slot in self.agent_chats and not self.host_cache.holds(slot):
            # It is about to return, so this pays whatever the policy says.
            self._copy_to_host(slot)
        elif self.attends_to_pool and slot in self._still_pending():
            self._copy_if_allowed(slot)

    def _compact_for_start(self) -> None:
        if self.attends_to_pool:
            is_alone = len(self.slot_table.busy) == 1
            compaction.compact(self.slot_table, BEFORE_STARTING if is_alone else WHILE_RUNNING)

    def _record_saving(self, request: WorkerRequest, saved_tokens: int) -> None:
        if request.sampling_params.reuse and (saved_tokens or not request.is_unsent):
            saved_ns = 1e6 * self.prefill_costs.prefill_ms(saved_tokens, 0, "batched")
            self.offload_policy.record_request(len(request.prompt), saved_ns)

    def _still_pending(self) -> list[Slot]:
        """Return the pending offloads, less evicted slots and chats that are running again."""
        busy_keys = {slot.key for slot in self.slot_table.busy}
        present = (slot for slot in self.pending_offloads if slot in self.slot_table.slots)
        return [slot for slot in present if slot.key not in busy_keys and not slot.is_offloaded]

    def _fits_a_tier(self, slot: Slot) -> bool:
        disk = self.host_cache.disk if slot.may_persist else None
        max_bytes = max(self.host_cache.budget_bytes, disk.budget_bytes if disk else 0)
        return self.slot_table.size(slot) <= max_bytes

    def _drop_idle(self) -> None:
        for slot in [slot for slot in self.slot_table.slots if not slot.is_busy]:
            self.slot_table.free(slot)

    def _idle_slots(self, conversation: str | None) -> list[Slot]:
        slots = self.slot_table.slots if conversation else []
        return [slot for slot in slots if slot.conversation == conversation and not slot.is_busy]
