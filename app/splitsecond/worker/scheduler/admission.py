"""Which of the waiting jobs can start now, and starting them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from splitsecond.protocol.cache import CacheCheck
from splitsecond.protocol.events import Finished, Prompted, Started
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, ComputeError, Vocabulary
from splitsecond.worker.kv_cache.cached_prefix import common_length
from splitsecond.worker.kv_cache.manager import Allocation, KVCacheManager
from splitsecond.worker.kv_cache.slots import Slot
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.fairness import in_turn, user_of
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.reading import Reading
from splitsecond.worker.scheduler.sequence import Generation
from splitsecond.worker.scheduler.stalls import StallWatch
from splitsecond.worker.spec_decode.speculative_decoder import SpeculativeDecoder
from splitsecond.worker.tuning.threads import ThreadPolicy

REPLY_ROOM = 128  # with less left for its reply, a prompt waits for the others to end
WORTH_WAITING_FOR = 32  # tokens of its prompt that another is about to read
MAX_OVERTAKEN = 8  # times, by its user's later prompts that fit when it does not


@dataclass(frozen=True)
class Admission:
    backend: Backend
    vocabulary: Vocabulary
    keeper: KVCacheManager
    speculator: SpeculativeDecoder
    waitlist: RequestQueue
    model: ModelInfo
    threads: ThreadPolicy
    report_interval_ns: int
    clock: Clock
    cpu_clock: Clock  # processor time that this process has had

    def starts(
        self, running: Sequence[Generation], may_start: Callable[[WorkerRequest], bool]
    ) -> Iterator[Generation]:
        """Each must be among `running` before the next is asked for. The rest hear their place."""
        blocked: list[WorkerRequest] = []
        place = 0
        for job in in_turn(self.waitlist.line, running):
            if may_start(job) and all(_may_overtake(job, other) for other in blocked):
                started_ns = self.clock()
                try:
                    backend, claim = self._place(job, running)
                except ComputeError as error:
                    if self.waitlist.take(job, started_ns):
                        self.waitlist.let_go(job)
                        job.emit(Finished(self.clock(), "error", error.explained))
                    continue
                if claim:
                    for other in blocked:
                        other.overtaken += 1
                    yield from self._start(job, backend, claim, started_ns)
                    continue
            if not job.is_sharing:
                blocked.append(job)
            self.waitlist.hold(job, place := place + 1)

    def give_back(self, job: WorkerRequest, backend: Backend, resident: Slot) -> None:
        if job.is_seeded:
            backend.close()
            return
        groups = {waiting.request.group for waiting in self.waitlist.line} - {None}
        self.keeper.release(resident, is_awaited=job.request.group in groups)

    def _place(
        self, job: WorkerRequest, running: Sequence[Generation]
    ) -> tuple[Backend, Allocation | None]:
        """Where it can run, if it can now."""
        most = job.options.max_tokens or self.model.context
        if job.is_seeded:
            # Sums over the pool's cells round differently in another order, which others change.
            cells = min(len(job.prompt) + most, self.model.context)
            taken = [g.backend.cells for g in running if g.job.is_seeded]
            if sum(taken) + cells > self.backend.cells or len(taken) >= self.backend.sequences:
                return self.backend, None
            return self.backend.isolated_context(cells), Allocation(
                Slot(seq_id=0), CacheCheck("seeded")
            )
        if not self.keeper.residency.can_run_more:
            job.is_sharing = False
            return self.backend, None
        room = min(most, REPLY_ROOM, self.backend.cells // 8)
        length = min(len(job.prompt) + room, self.model.context)
        source = self.keeper.source_for(job, length)
        leader = next((g for g in running if _is_worth_awaiting(g, job, source.tokens)), None)
        job.is_sharing = leader is not None
        if leader:
            if self.backend.memory != "full":
                leader.reading.mark_for(job.prompt)
            return self.backend, None
        return self.backend, self.keeper.claim(job, source, length)

    def _start(
        self, job: WorkerRequest, backend: Backend, claim: Allocation, started_ns: int
    ) -> Iterator[Generation]:
        resident, check, read_ahead = claim
        if not self.waitlist.take(job, started_ns):
            self.give_back(job, backend, resident)
            return
        job.pacer.slow_down(self.report_interval_ns, is_from_page=job.request.is_from_page)
        if self.report_interval_ns and job.request.is_from_page:
            self.threads.make_way()
        reading = Reading(job, resident, set() if job.is_seeded else self.keeper.marks_for(job))
        guessers = self.speculator.guessers_for(job.options)
        stalls, limit = StallWatch(self.cpu_clock), self.model.context
        generation = Generation(reading, backend, self.vocabulary, guessers, stalls, limit)
        job.spent("cache", started_ns)
        now = self.clock()
        job.emit(Prompted(now, job.prompt_text))
        job.emit(
            Started(
                now,
                prompt_tokens=len(job.prompt),
                reused_tokens=len(resident.tokens) - read_ahead,
                model=self.model,
                options=job.options,
                cache=check,
                opens_reasoning=job.opens_reasoning,
                read_ahead_tokens=read_ahead,
                tiles=len(reading.tiles),
            )
        )
        yield generation


def _may_overtake(job: WorkerRequest, other: WorkerRequest) -> bool:
    if job.is_seeded != other.is_seeded:  # they do not wait for the same room
        return True
    return user_of(job) == user_of(other) and other.overtaken < MAX_OVERTAKEN


def _is_worth_awaiting(other: Generation, job: WorkerRequest, usable: int) -> bool:
    """Whether it is about to read enough of this job's prompt, and at full speed."""
    reading, group = other.reading, other.job.request.group
    is_secret = job.request.cache_salt != other.job.request.cache_salt
    if is_secret or other.job.is_seeded or not reading.is_prefilling:
        return False
    common = common_length(other.job.prompt, job.prompt)
    is_quick = other.job.options.prefill_chunk != 1 and not reading.passed_over
    is_enough = job.is_sharing or common - usable >= WORTH_WAITING_FOR
    is_fellow = job.request.is_in(group)
    is_wanted = is_fellow or (bool(job.options.reuse) and is_quick and is_enough)
    return is_wanted and max(usable, len(reading.resident.tokens)) < common
