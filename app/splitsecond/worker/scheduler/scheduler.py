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
from splitsecond.worker.scheduler.sequence import Generation

ROOM_TO_RESUME = 64
CELLS_AT_ONCE = 16


class Scheduler:
    def __init__(
        self, admission: Admission, keeper: KVCacheManager, waitlist: RequestQueue, clock: Clock
    ) -> None:
        self.running: list[Generation] = []  # the oldest first
        self.may_admit = True  # whether anything has changed that a waiting job waits for
        self._displaced: dict[Generation, OffloadedState] = {}  # they outgrew the pool together
        self._admission, self._keeper = admission, keeper
        self._waitlist, self._clock = waitlist, clock

    @property
    def awaits_first_token(self) -> bool:
        return not all(g.has_emitted for g in self.running) or bool(self._waitlist.line)

    def update(self) -> None:
        for generation in [*self.running, *self._displaced]:
            if generation.job.cancelled:
                self.end(generation, "cancelled")
        self.may_admit = False
        if self._displaced:
            started_ns = self._clock()
            self._resume()
            self.charge_waiting(self._clock() - started_ns)
        self._admit()
        for party in FAIRNESS_KEYS:
            while surplus := preemption_victim(self._in_the_way(party), party):
                self._displace(surplus)
                self._admit()

    def _in_the_way(self, party: FairnessKey) -> list[Generation]:
        """Of one that waits for room, and has no reply under way."""
        served = counted((*self.running, *self._displaced), party)
        newcomers = [job for job in self._waitlist.wanting_room if party(job) not in served]
        return rivals_of(newcomers, self.running, party)

    def _may_start(self, job: WorkerRequest) -> bool:
        """Those set aside go first, unless their parties all have a share and its own has none."""
        if job.is_seeded or not self._displaced:
            return True
        for party in FAIRNESS_KEYS:
            served = counted(self.running, party).keys()
            if counted(self._displaced, party).keys() <= served and party(job) not in served:
                return True
        return False

    def _may_resume(self, job: WorkerRequest) -> bool:
        return not any(
            party(job) in counted(self._in_the_way(party), party) for party in FAIRNESS_KEYS
        )

    def _admit(self) -> None:
        started_ns = self._clock()
        for generation in self._admission.starts(self.running, self._may_start):
            self.running.append(generation)
            logits = generation.reading.resident.logits  # if the whole prompt was there already
            finish = None if logits is None else generation.begin_writing(logits)
            self.charge(self._clock() - started_ns, but=[generation])
            if finish:
                self.end(generation, finish)
            started_ns = self._clock()

    def flush(self, but: Collection[Generation] = ()) -> None:
        """Send what is held for merging, before work that it must not wait through."""
        for generation in self.running:
            if generation not in but:
                generation.job.flush()

    def charge(self, took_ns: int, but: list[Generation]) -> None:
        """All the others have waited this long."""
        for generation in (*self.running, *self._displaced):
            if generation not in but:
                generation.wait(took_ns)

    def charge_waiting(self, took_ns: int, but: Generation | None = None) -> None:
        """The same for a moment that is too short to stall a reply that is being written."""
        for generation in (*self.running, *self._displaced):
            if generation is not but and not generation.has_emitted:
                generation.wait(took_ns)

    def find_room(self, generation: Generation, length: int) -> None:
        """Others may have to make way for it, or it for them."""
        keeper, resident = self._keeper, generation.reading.resident
        if generation.job.is_seeded or length <= resident.reserved:
            return
        residents = len(keeper.residency.residents)
        # Counting cells is dear for each token, so free ones are set aside a few at a time.
        length += max(
            0, min(CELLS_AT_ONCE, generation.tokens_left, keeper.residency.free_cells) - 1
        )
        while not keeper.pool.reserve(resident, length):
            self._displace(leaving := preemption_victim(self.running, None) or generation)
            if leaving is generation:
                return
        if len(keeper.residency.residents) < residents:
            generation.stalls.note("evicting")

    def end(self, generation: Generation, finish: Finish, error: str | None = None) -> None:
        job, resident = generation.job, generation.reading.resident
        generation.close()
        job.flush()
        self.may_admit = True
        if self._displaced.pop(generation, None) is None:
            self.running.remove(generation)
            self._admission.give_back(job, generation.backend, resident)
        # Whoever waits for its room would evict it, so then it is now or never.
        is_urgent = bool(self._waitlist.wanting_room)
        parked = self.park(is_urgent=is_urgent) if generation.has_emitted else None
        if parked and parked[0] is resident:
            job.emit(Parked(self._clock(), parked[1]))
        self._waitlist.let_go(job)
        job.emit(Finished(self._clock(), finish, error or generation.error, fault=generation.fault))

    def park(self, *, is_urgent: bool = False) -> tuple[Slot, int] | None:
        """One conversation, unless that would be on somebody's way to a first token."""
        if not self._keeper.has_unparked or (self.awaits_first_token and not is_urgent):
            return None
        for generation in self.running:
            generation.stalls.note("evicting")
        self.flush()
        if parked := self._keeper.park_latest():
            self.charge_waiting(parked[1])
        return parked

    def forget(self, conversation: str) -> None:
        for generation in [*self.running, *self._displaced]:
            if generation.job.request.conversation == conversation:
                self.end(generation, "cancelled")
        self._keeper.forget(conversation)

    def _displace(self, generation: Generation) -> None:
        started_ns = self._clock()
        self.flush()
        self.running.remove(generation)
        self._displaced[generation] = self._keeper.pool.snapshot(generation.reading.resident)
        self._keeper.pool.vacate(generation.reading.resident)
        generation.stalls.note("displaced")
        generation.job.emit(SetAside(self._clock()))
        self.charge_waiting(self._clock() - started_ns)

    def _resume(self) -> None:
        pool = self._keeper.pool
        for generation, snapshot in reversed(list(self._displaced.items())):
            if not self._may_resume(generation.job):
                continue
            reading, source = generation.reading, PrefixMatch(snapshot, len(snapshot.tokens))
            if not pool.fits(
                source, len(reading.tokens) + min(generation.tokens_left, ROOM_TO_RESUME)
            ):
                return
            self.flush()
            del self._displaced[generation]
            self.running.append(generation)
            reading.resident = resident = pool.occupy(source, in_place=False)
            resident.take_name(snapshot)
            resident.prompt_length = len(generation.job.prompt)
            pool.reserve(resident, len(reading.tokens))
            if len(resident.tokens) < source.tokens:
                self.end(generation, "error", "The engine could not take this reply up again.")
