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
from splitsecond.worker.kv_cache.slots import Slot, SlotTable, cells_of
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel


class Allocation(NamedTuple):
    resident: Slot
    check: CacheCheck
    read_ahead: int = 0  # of the tokens that it starts with


class KVCacheManager:
    def __init__(
        self,
        backend: Backend,
        vocabulary: Vocabulary,
        parking: HostCache,
        thrift: OffloadPolicy,
        speed: PrefillCostModel,
        clock: Clock,
    ) -> None:
        self.mode: CacheMode = thrift.mode
        self.residency = SlotTable(backend.cells, backend.sequences)
        self.pool = KVPool(backend, self.residency, parking)
        self._sources = PrefixMatcher(backend, self.residency, parking)
        self._backend, self._vocabulary = backend, vocabulary
        self._parking, self._thrift = parking, thrift
        self._speed, self._clock = speed, clock
        self._unparked: list[Slot] = []

    def source_for(self, job: WorkerRequest, length: int) -> PrefixMatch:
        """Of those in memory, for a sequence that is to grow to `length`."""
        return self._sources.best(job, partial(self.pool.fits, length=length))

    def claim(self, job: WorkerRequest, source: PrefixMatch, length: int) -> Allocation | None:
        """A sequence with the prompt's reusable start, unless it could not grow to `length`."""
        if not self.pool.fits(source, length):
            return None
        source = self._sources.best_with_disk(job, source, partial(self.pool.fits, length=length))
        lost = self._sources.lost_tokens(job, source)
        check = check_cache(job, source, lost > 0, self._vocabulary)
        if check.outcome not in ("read_ahead", "fellow"):  # those have been counted
            self._account(job, source.tokens if source.shelter and source.is_own else lost)
        resident, read_ahead = self._occupy(job, source)
        return Allocation(resident, check, read_ahead)

    def marks_for(self, job: WorkerRequest) -> set[int]:
        """The lengths at which its sequence should have a checkpoint."""
        if self._backend.memory == "full" or self.mode == "off":
            return set()
        return checkpoints.marks_in(job.prompt, self._vocabulary.ends_turn)

    def checkpoint(self, resident: Slot) -> None:
        resident.checkpoints[len(resident.tokens)] = self._backend.save(
            resident.seq_id, partial=True
        )
        checkpoints.thin_out(self.residency.residents, self._parking.budget_bytes)

    def release(self, resident: Slot, *, is_awaited: bool = False) -> None:
        """`is_awaited` by other answers to its prompt, for which even a cache that is off waits."""
        resident.is_busy, resident.reserved = False, 0
        # A step that was aborted or failed may have left some of its tokens behind.
        self.pool.rewind(resident, len(resident.tokens))
        self.residency.touch(resident)
        if not resident.tokens:
            self.pool.vacate(resident)
        elif self.mode == "off":
            if not is_awaited:
                self._vacate_idle()
        elif resident.ahead_from is None:
            resident.is_parked = False
            self._unparked = [r for r in self._still_unparked() if r.key != resident.key]
            self._unparked.append(resident)

    @property
    def has_unparked(self) -> bool:
        return bool(self._unparked)

    def park_latest(self) -> tuple[Slot, int] | None:
        """The last that was released and is still to be parked, and how long that took."""
        self._unparked = self._still_unparked()
        while self._unparked:
            resident = self._unparked.pop()
            if self._thrift.allows_parking and self._has_place_for(resident):
                started_ns = self._clock()
                self._parking.put(self.pool.snapshot(resident))
                resident.is_parked = True
                took_ns = self._clock() - started_ns
                self._thrift.note_parking(len(resident.tokens), took_ns)
                return resident, took_ns
        return None

    def drop_unsent(self, conversation: str) -> None:
        for resident in self._idle(conversation):
            if resident.ahead_from is not None:
                self.pool.vacate(resident)

    def forget(self, conversation: str) -> None:
        """Once its replies have ended."""
        for resident in self._idle(conversation):
            self.pool.vacate(resident)
        self._parking.forget(conversation)
        self._unparked = self._still_unparked()

    def clear(self) -> None:
        self._vacate_idle()
        self._parking.clear()
        self._unparked.clear()

    def usage(self) -> CacheUsage:
        residents, parking = self.residency.residents, self._parking
        cells, tokens = cells_of(residents), sum(len(r.tokens) for r in residents)
        held_bytes = sum(self._backend.size(resident.seq_id) for resident in residents)
        cells = min(cells, tokens)  # a prompt that is being read has reserved more than it holds
        return CacheUsage(
            self.mode,
            len({resident.key for resident in residents}),
            cells,
            held_bytes * cells // (tokens or 1) + checkpoints.bytes_in(residents),
            self.residency.cells,
            parking.holdings(),
            parking.disk.holdings() if parking.disk else None,
            self._thrift.verdict,
        )

    def close(self) -> None:
        """Saved conversations go to disk, the latest first, in case time runs out."""
        if self.mode == "off" or not (disk := self._parking.disk):
            return
        latest: dict[str, Slot | OffloadedState] = dict(self._parking.snapshots)
        for resident in self.residency.residents:
            self.pool.rewind(resident, len(resident.tokens))  # its last step may have been aborted
            if resident.ahead_from is None and resident.tokens:
                latest.pop(resident.key, None)
                latest[resident.key] = resident
        disk.close(
            self.pool.snapshot(holding) if isinstance(holding, Slot) else holding
            for holding in reversed(latest.values())
            if holding.may_persist
        )

    def _occupy(self, job: WorkerRequest, source: PrefixMatch) -> tuple[Slot, int]:
        request, holding = job.request, source.holding
        origin = holding if isinstance(holding, Slot) else None
        ahead_from = origin.ahead_from if origin else None
        continues = holding is not None and source.is_own and not (origin and origin.is_busy)
        key = holding.key if holding and continues else request.conversation or request.id
        # A draft leaves its conversation's sequence as it is: it may never be sent.
        in_place = continues and (ahead_from is not None or not job.is_unsent)
        resident = self.pool.occupy(source, in_place=in_place)
        kept = len(resident.tokens)
        reused = kept if ahead_from is None else min(kept, ahead_from)
        resident.key, resident.conversation = key, request.conversation
        resident.may_persist, resident.cache_salt = request.may_persist, request.cache_salt
        resident.group = request.group
        resident.ahead_from, resident.is_parked = reused if job.is_unsent else None, True
        if kept < len(job.prompt):
            resident.prompt_length, resident.logits = len(job.prompt), None
        for outdated in self._idle(request.conversation):
            may_await_a_tool = bool(request.tools) and request.is_in(outdated.group)
            if outdated.ahead_from is not None or not (job.is_unsent or may_await_a_tool):
                self.pool.vacate(outdated)
        self.pool.reserve(resident, len(job.prompt))
        return resident, kept - reused

    def _account(self, job: WorkerRequest, spared_tokens: int) -> None:
        if job.options.reuse and (spared_tokens or not job.is_unsent):
            saved_ns = 1e6 * self._speed.reading_ms(spared_tokens, 0, "batched")
            self._thrift.note_request(len(job.prompt), saved_ns)

    def _still_unparked(self) -> list[Slot]:
        """Not those that have left, nor any whose chat has a later state in the making."""
        busy = {resident.key for resident in self.residency.busy}
        staying = (r for r in self._unparked if r in self.residency.residents)
        return [r for r in staying if r.key not in busy and not r.is_parked]

    def _has_place_for(self, resident: Slot) -> bool:
        disk = self._parking.disk if resident.may_persist else None
        most = max(self._parking.budget_bytes, disk.budget_bytes if disk else 0)
        return self._backend.size(resident.seq_id) <= most

    def _vacate_idle(self) -> None:
        for resident in [r for r in self.residency.residents if not r.is_busy]:
            self.pool.vacate(resident)

    def _idle(self, conversation: str | None) -> list[Slot]:
        residents = self.residency.residents if conversation else []
        return [r for r in residents if r.conversation == conversation and not r.is_busy]
