"""The cache as the loop sees it: a sequence for each job, and what becomes of it afterwards."""

from functools import partial
from typing import NamedTuple

from splitsecond.protocol.cache import CacheCheck, CacheMode, CacheUsage
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, Vocabulary
from splitsecond.worker.kv_cache import checkpoints
from splitsecond.worker.kv_cache.cached_prefix import OffloadedState
from splitsecond.worker.kv_cache.explanation import check_cache
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.offload_policy import OffloadPolicy
from splitsecond.worker.kv_cache.pool import KVPool
from splitsecond.worker.kv_cache.prefix_matcher import PrefixMatch, PrefixMatcher
from splitsecond.worker.kv_cache.slots import Slot, SlotTable, count_cells
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel


class Allocation(NamedTuple):
    backend: Backend
    slot: Slot
    check: CacheCheck
    checkpoint_lengths: set[int]
    read_ahead_tokens: int = 0


class KVCacheManager:
    def __init__(
        self,
        backend: Backend,
        vocabulary: Vocabulary,
        host_cache: HostCache,
        offload_policy: OffloadPolicy,
        prefill_costs: PrefillCostModel,
        clock: Clock,
    ) -> None:
        self.mode: CacheMode = offload_policy.mode
        self.slot_table = SlotTable(backend.cells, backend.sequences)
        self.pool = KVPool(backend, self.slot_table, host_cache)
        self._matcher = PrefixMatcher(backend, self.slot_table, host_cache)
        self._backend, self._vocabulary = backend, vocabulary
        self._host_cache, self._offload_policy = host_cache, offload_policy
        self._prefill_costs, self._clock = prefill_costs, clock
        self._unparked: list[Slot] = []

    def match_prefix(self, request: WorkerRequest, length: int) -> PrefixMatch:
        """Of those in memory, for a sequence that is to grow to `length`."""
        return self._matcher.best(request, partial(self.pool.fits, length=length))

    def allocate(
        self, request: WorkerRequest, match: PrefixMatch, length: int
    ) -> Allocation | None:
        """A sequence with the prompt's reusable start, unless it could not grow to `length`."""
        if not self.pool.fits(match, length):
            return None
        match = self._matcher.best_with_disk(request, match, partial(self.pool.fits, length=length))
        lost = self._matcher.lost_tokens(request, match)
        check = check_cache(request, match, lost > 0, self._vocabulary)
        if check.outcome not in ("read_ahead", "fellow"):  # those have been counted
            self._account(request, match.tokens if match.tier and match.is_own else lost)
        slot, read_ahead = self._occupy(request, match)
        return Allocation(self._backend, slot, check, self.marks_for(request), read_ahead)

    def marks_for(self, request: WorkerRequest) -> set[int]:
        """The lengths at which its sequence should have a checkpoint."""
        if self._backend.memory == "full" or self.mode == "off":
            return set()
        return checkpoints.marks_in(request.prompt, self._vocabulary.ends_turn)

    def checkpoint(self, slot: Slot) -> None:
        slot.checkpoints[len(slot.tokens)] = self._backend.save(slot.seq_id, partial=True)
        checkpoints.thin_out(self.slot_table.slots, self._host_cache.budget_bytes)

    def release(self, slot: Slot, *, is_awaited: bool = False) -> None:
        """`is_awaited` by other answers to its prompt, for which even a cache that is off waits."""
        slot.is_busy, slot.reserved = False, 0
        # A step that was aborted or failed may have left some of its tokens behind.
        self.pool.rewind(slot, len(slot.tokens))
        self.slot_table.touch(slot)
        if not slot.tokens:
            self.pool.free(slot)
        elif self.mode == "off":
            if not is_awaited:
                self._free_idle()
        elif slot.read_ahead_from is None:
            slot.is_offloaded = False
            self._unparked = [r for r in self._still_unparked() if r.key != slot.key]
            self._unparked.append(slot)

    @property
    def has_unparked(self) -> bool:
        return bool(self._unparked)

    def park_latest(self) -> tuple[Slot, int] | None:
        """The last that was released and is still to be parked, and how long that took."""
        self._unparked = self._still_unparked()
        while self._unparked:
            slot = self._unparked.pop()
            if self._offload_policy.allows_offload and self._has_place_for(slot):
                started_ns = self._clock()
                self._host_cache.put(self.pool.save(slot))
                slot.is_offloaded = True
                took_ns = self._clock() - started_ns
                self._offload_policy.record_offload(len(slot.tokens), took_ns)
                return slot, took_ns
        return None

    def drop_unsent(self, conversation: str) -> None:
        for slot in self._idle(conversation):
            if slot.read_ahead_from is not None:
                self.pool.free(slot)

    def forget(self, conversation: str) -> None:
        """Once its replies have ended."""
        for slot in self._idle(conversation):
            self.pool.free(slot)
        self._host_cache.forget(conversation)
        self._unparked = self._still_unparked()

    def clear(self) -> None:
        self._free_idle()
        self._host_cache.clear()
        self._unparked.clear()

    def usage(self) -> CacheUsage:
        slots, host_cache = self.slot_table.slots, self._host_cache
        cells, tokens = count_cells(slots), sum(len(r.tokens) for r in slots)
        held_bytes = sum(self._backend.size(slot.seq_id) for slot in slots)
        cells = min(cells, tokens)  # a prompt that is being read has reserved more than it holds
        return CacheUsage(
            self.mode,
            len({slot.key for slot in slots}),
            cells,
            held_bytes * cells // (tokens or 1) + checkpoints.bytes_in(slots),
            self.slot_table.cells,
            host_cache.usage(),
            host_cache.disk.usage() if host_cache.disk else None,
            self._offload_policy.verdict,
        )

    def close(self) -> None:
        """Saved conversations go to disk, the latest first, in case time runs out."""
        if self.mode == "off" or not (disk := self._host_cache.disk):
            return
        latest: dict[str, Slot | OffloadedState] = dict(self._host_cache.states)
        for slot in self.slot_table.slots:
            self.pool.rewind(slot, len(slot.tokens))  # its last step may have been aborted
            if slot.read_ahead_from is None and slot.tokens:
                latest.pop(slot.key, None)
                latest[slot.key] = slot
        disk.close(
            self.pool.save(prefix) if isinstance(prefix, Slot) else prefix
            for prefix in reversed(latest.values())
            if prefix.may_persist
        )

    def _occupy(self, request: WorkerRequest, match: PrefixMatch) -> tuple[Slot, int]:
        body, prefix = request.body, match.prefix
        origin = prefix if isinstance(prefix, Slot) else None
        read_ahead_from = origin.read_ahead_from if origin else None
        continues = prefix is not None and match.is_own and not (origin and origin.is_busy)
        key = prefix.key if prefix and continues else body.conversation or body.id
        # A draft leaves its conversation's sequence as it is: it may never be sent.
        in_place = continues and (read_ahead_from is not None or not request.is_unsent)
        slot = self.pool.occupy(match, in_place=in_place)
        kept = len(slot.tokens)
        reused = kept if read_ahead_from is None else min(kept, read_ahead_from)
        slot.key, slot.conversation = key, body.conversation
        slot.may_persist, slot.cache_salt = body.may_persist, body.cache_salt
        slot.group = body.group
        slot.read_ahead_from, slot.is_offloaded = reused if request.is_unsent else None, True
        if kept < len(request.prompt):
            slot.prompt_length, slot.logits = len(request.prompt), None
        for outdated in self._idle(body.conversation):
            may_await_a_tool = bool(body.tools) and body.is_in(outdated.group)
            if outdated.read_ahead_from is not None or not (request.is_unsent or may_await_a_tool):
                self.pool.free(outdated)
        self.pool.reserve(slot, len(request.prompt))
        return slot, kept - reused

    def _account(self, request: WorkerRequest, spared_tokens: int) -> None:
        if request.sampling_params.reuse and (spared_tokens or not request.is_unsent):
            saved_ns = 1e6 * self._prefill_costs.prefill_ms(spared_tokens, 0, "batched")
            self._offload_policy.record_request(len(request.prompt), saved_ns)

    def _still_unparked(self) -> list[Slot]:
        """Not those that have left, nor any whose chat has a later state in the making."""
        busy = {slot.key for slot in self.slot_table.busy}
        staying = (r for r in self._unparked if r in self.slot_table.slots)
        return [r for r in staying if r.key not in busy and not r.is_offloaded]

    def _has_place_for(self, slot: Slot) -> bool:
        disk = self._host_cache.disk if slot.may_persist else None
        most = max(self._host_cache.budget_bytes, disk.budget_bytes if disk else 0)
        return self._backend.size(slot.seq_id) <= most

    def _free_idle(self) -> None:
        for slot in [r for r in self.slot_table.slots if not r.is_busy]:
            self.pool.free(slot)

    def _idle(self, conversation: str | None) -> list[Slot]:
        slots = self.slot_table.slots if conversation else []
        return [r for r in slots if r.conversation == conversation and not r.is_busy]
