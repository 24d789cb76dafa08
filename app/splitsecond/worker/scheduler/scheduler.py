"""The replies under way: taking them in, finding them room, and ending each exactly once."""

from collections.abc import Collection

from splitsecond.protocol.events import Finish, Finished, Parked, SetAside
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.kv_cache.cached_prefix import OffloadedState
from splitsecond.worker.kv_cache.manager import KVCacheManager
from splitsecond.worker.kv_cache.prefix_matcher import PrefixMatch
from splitsecond.worker.kv_cache.slots import Slot
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.admission import Admission
from splitsecond.worker.scheduler.fairness import (
    FAIRNESS_KEYS,
    FairnessKey,
    counted,
    preemption_victim,
    rivals_of,
)
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.sequence import Sequence

ROOM_TO_RESUME = 64
CELLS_AT_ONCE = 16


class Scheduler:
    def __init__(
        self, admission: Admission, kv_cache: KVCacheManager, queue: RequestQueue, clock: Clock
    ) -> None:
        self.running: list[Sequence] = []  # the oldest first
        self.may_admit = True  # whether anything has changed that a waiting job waits for
        self._displaced: dict[Sequence, OffloadedState] = {}  # they outgrew the pool together
        self._admission, self._kv_cache = admission, kv_cache
        self._queue, self._clock = queue, clock

    @property
    def awaits_first_token(self) -> bool:
        return not all(g.output.has_emitted for g in self.running) or bool(self._queue.line)

    def update(self) -> None:
        for sequence in [*self.running, *self._displaced]:
            if sequence.request.cancelled:
                self.end(sequence, "cancelled")
        self.may_admit = False
        if self._displaced:
            started_ns = self._clock()
            self._resume()
            self.charge_waiting(self._clock() - started_ns)
        self._admit()
        for key in FAIRNESS_KEYS:
            while surplus := preemption_victim(self._in_the_way(key), key):
                self._displace(surplus)
                self._admit()

    def _in_the_way(self, key: FairnessKey) -> list[Sequence]:
        """Of one that waits for room, and has no reply under way."""
        served = counted((*self.running, *self._displaced), key)
        newcomers = [request for request in self._queue.wanting_room if key(request) not in served]
        return rivals_of(newcomers, self.running, key)

    def _may_start(self, request: WorkerRequest) -> bool:
        """Those set aside go first, unless their parties all have a share and its own has none."""
        if request.is_seeded or not self._displaced:
            return True
        for key in FAIRNESS_KEYS:
            served = counted(self.running, key).keys()
            if counted(self._displaced, key).keys() <= served and key(request) not in served:
                return True
        return False

    def _may_resume(self, request: WorkerRequest) -> bool:
        return not any(key(request) in counted(self._in_the_way(key), key) for key in FAIRNESS_KEYS)

    def _admit(self) -> None:
        started_ns = self._clock()
        for sequence in self._admission.starts(self.running, self._may_start):
            self.running.append(sequence)
            logits = sequence.slot.logits  # if the whole prompt was there already
            finish = None if logits is None else sequence.sample_first(logits)
            self.charge(self._clock() - started_ns, but=[sequence])
            if finish:
                self.end(sequence, finish)
            started_ns = self._clock()

    def flush(self, but: Collection[Sequence] = ()) -> None:
        """Send what is held for merging, before work that it must not wait through."""
        for sequence in self.running:
            if sequence not in but:
                sequence.request.flush()

    def charge(self, took_ns: int, but: list[Sequence]) -> None:
        """All the others have waited this long."""
        for sequence in (*self.running, *self._displaced):
            if sequence not in but:
                sequence.add_wait(took_ns)

    def charge_waiting(self, took_ns: int, but: Sequence | None = None) -> None:
        """The same for a moment that is too short to stall a reply that is being written."""
        for sequence in (*self.running, *self._displaced):
            if sequence is not but and not sequence.output.has_emitted:
                sequence.add_wait(took_ns)

    def find_room(self, sequence: Sequence, length: int) -> None:
        """Others may have to make way for it, or it for them."""
        kv_cache, slot = self._kv_cache, sequence.slot
        if sequence.request.is_seeded or length <= slot.reserved:
            return
        slots = len(kv_cache.slot_table.slots)
        # Counting cells is dear for each token, so free ones are set aside a few at a time.
        length += max(
            0, min(CELLS_AT_ONCE, sequence.tokens_left, kv_cache.slot_table.free_cells) - 1
        )
        while not kv_cache.pool.reserve(slot, length):
            self._displace(leaving := preemption_victim(self.running, None) or sequence)
            if leaving is sequence:
                return
        if len(kv_cache.slot_table.slots) < slots:
            sequence.stalls.note("evicting")

    def end(self, sequence: Sequence, finish: Finish, error: str | None = None) -> None:
        request, slot = sequence.request, sequence.slot
        sequence.close()
        request.flush()
        self.may_admit = True
        if self._displaced.pop(sequence, None) is None:
            self.running.remove(sequence)
            self._admission.give_back(request, sequence.backend, slot)
        # Whoever waits for its room would evict it, so then it is now or never.
        is_urgent = bool(self._queue.wanting_room)
        parked = self.park(is_urgent=is_urgent) if sequence.output.has_emitted else None
        if parked and parked[0] is slot:
            request.emit(Parked(self._clock(), parked[1]))
        self._queue.discard(request)
        request.emit(Finished(self._clock(), finish, error or sequence.error, fault=sequence.fault))

    def park(self, *, is_urgent: bool = False) -> tuple[Slot, int] | None:
        """One conversation, unless that would be on somebody's way to a first token."""
        if not self._kv_cache.has_unparked or (self.awaits_first_token and not is_urgent):
            return None
        for sequence in self.running:
            sequence.stalls.note("evicting")
        self.flush()
        if parked := self._kv_cache.park_latest():
            self.charge_waiting(parked[1])
        return parked

    def forget(self, conversation: str) -> None:
        for sequence in [*self.running, *self._displaced]:
            if sequence.request.body.conversation == conversation:
                self.end(sequence, "cancelled")
        self._kv_cache.forget(conversation)

    def _displace(self, sequence: Sequence) -> None:
        started_ns = self._clock()
        self.flush()
        self.running.remove(sequence)
        self._displaced[sequence] = self._kv_cache.pool.save(sequence.slot)
        self._kv_cache.pool.free(sequence.slot)
        sequence.stalls.note("displaced")
        sequence.request.emit(SetAside(self._clock()))
        self.charge_waiting(self._clock() - started_ns)

    def _resume(self) -> None:
        pool = self._kv_cache.pool
        for sequence, offloaded in reversed(list(self._displaced.items())):
            if not self._may_resume(sequence.request):
                continue
            match = PrefixMatch(offloaded, len(offloaded.tokens))
            if not pool.fits(
                match, len(sequence.tokens) + min(sequence.tokens_left, ROOM_TO_RESUME)
            ):
                return
            self.flush()
            del self._displaced[sequence]
            self.running.append(sequence)
            sequence.slot = slot = pool.occupy(match, in_place=False)
            slot.copy_identity(offloaded)
            slot.prompt_length = len(sequence.request.prompt)
            pool.reserve(slot, len(sequence.tokens))
            if len(slot.tokens) < match.tokens:
                self.end(sequence, "error", "The engine could not take this reply up again.")
