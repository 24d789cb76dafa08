"""Which of the waiting jobs can start now, and starting them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from splitsecond.protocol.cache import CacheCheck
from splitsecond.protocol.events import Finished, Prompted, Started
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, ComputeError, Vocabulary
from splitsecond.worker.kv_cache.cached_prefix import common_prefix_length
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
    kv_cache: KVCacheManager
    spec_decoder: SpeculativeDecoder
    queue: RequestQueue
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
        for request in in_turn(self.queue.line, running):
            if may_start(request) and all(_may_overtake(request, other) for other in blocked):
                started_ns = self.clock()
                try:
                    backend, allocation = self._place(request, running)
                except ComputeError as error:
                    if self.queue.take(request, started_ns):
                        self.queue.discard(request)
                        request.emit(Finished(self.clock(), "error", error.explained))
                    continue
                if allocation:
                    for other in blocked:
                        other.overtaken += 1
                    yield from self._start(request, backend, allocation, started_ns)
                    continue
            if not request.is_sharing:
                blocked.append(request)
            self.queue.hold(request, place := place + 1)

    def give_back(self, request: WorkerRequest, backend: Backend, slot: Slot) -> None:
        if request.is_seeded:
            backend.close()
            return
        groups = {waiting.body.group for waiting in self.queue.line} - {None}
        self.kv_cache.release(slot, is_awaited=request.body.group in groups)

    def _place(
        self, request: WorkerRequest, running: Sequence[Generation]
    ) -> tuple[Backend, Allocation | None]:
        """Where it can run, if it can now."""
        most = request.sampling_params.max_tokens or self.model.context
        if request.is_seeded:
            # Sums over the pool's cells round differently in another order, which others change.
            cells = min(len(request.prompt) + most, self.model.context)
            taken = [g.backend.cells for g in running if g.request.is_seeded]
            if sum(taken) + cells > self.backend.cells or len(taken) >= self.backend.sequences:
                return self.backend, None
            return self.backend.isolated_context(cells), Allocation(
                Slot(seq_id=0), CacheCheck("seeded")
            )
        if not self.kv_cache.slot_table.can_run_more:
            request.is_sharing = False
            return self.backend, None
        room = min(most, REPLY_ROOM, self.backend.cells // 8)
        length = min(len(request.prompt) + room, self.model.context)
        match = self.kv_cache.match_prefix(request, length)
        leader = next((g for g in running if _is_worth_awaiting(g, request, match.tokens)), None)
        request.is_sharing = leader is not None
        if leader:
            if self.backend.memory != "full":
                leader.reading.mark_for(request.prompt)
            return self.backend, None
        return self.backend, self.kv_cache.allocate(request, match, length)

    def _start(
        self, request: WorkerRequest, backend: Backend, allocation: Allocation, started_ns: int
    ) -> Iterator[Generation]:
        slot, check, read_ahead = allocation
        if not self.queue.take(request, started_ns):
            self.give_back(request, backend, slot)
            return
        request.batcher.slow_down(self.report_interval_ns, is_from_page=request.body.is_from_page)
        if self.report_interval_ns and request.body.is_from_page:
            self.threads.make_way()
        reading = Reading(
            request, slot, set() if request.is_seeded else self.kv_cache.marks_for(request)
        )
        proposers = self.spec_decoder.proposers_for(request.sampling_params)
        stalls, limit = StallWatch(self.cpu_clock), self.model.context
        sequence = Generation(reading, backend, self.vocabulary, proposers, stalls, limit)
        request.spent("cache", started_ns)
        now = self.clock()
        request.emit(Prompted(now, request.prompt_text))
        request.emit(
            Started(
                now,
                prompt_tokens=len(request.prompt),
                reused_tokens=len(slot.tokens) - read_ahead,
                model=self.model,
                options=request.sampling_params,
                cache=check,
                opens_reasoning=request.opens_reasoning,
                read_ahead_tokens=read_ahead,
                tiles=len(reading.tiles),
            )
        )
        yield sequence


def _may_overtake(request: WorkerRequest, other: WorkerRequest) -> bool:
    if request.is_seeded != other.is_seeded:  # they do not wait for the same room
        return True
    return user_of(request) == user_of(other) and other.overtaken < MAX_OVERTAKEN


def _is_worth_awaiting(other: Generation, request: WorkerRequest, usable: int) -> bool:
    """Whether it is about to read enough of this job's prompt, and at full speed."""
    reading, group = other.reading, other.request.body.group
    is_secret = request.body.cache_salt != other.request.body.cache_salt
    if is_secret or other.request.is_seeded or not reading.is_prefilling:
        return False
    common = common_prefix_length(other.request.prompt, request.prompt)
    is_quick = other.request.sampling_params.prefill_chunk != 1 and not reading.passed_over
    is_enough = request.is_sharing or common - usable >= WORTH_WAITING_FOR
    is_fellow = request.body.is_in(group)
    is_wanted = is_fellow or (bool(request.sampling_params.reuse) and is_quick and is_enough)
    return is_wanted and max(usable, len(reading.slot.tokens)) < common
