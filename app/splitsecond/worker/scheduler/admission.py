"""Which of the waiting jobs can start now, and starting them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from splitsecond.protocol.cache import CacheCheck
from splitsecond.protocol.events import Finished
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, ComputeError
from splitsecond.worker.kv_cache.manager import Allocation, KVCacheManager
from splitsecond.worker.kv_cache.slots import Slot
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.fairness import in_turn, user_of
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.sequence import Sequence, SequenceConfig
from splitsecond.worker.spec_decode.speculative_decoder import SpeculativeDecoder
from splitsecond.worker.tuning.threads import ThreadPolicy

REPLY_ROOM = 128  # with less left for its reply, a prompt waits for the others to end
MAX_OVERTAKEN = 8  # times, by its user's later prompts that fit when it does not


@dataclass(frozen=True)
class Admission:
    backend: Backend
    kv_cache: KVCacheManager
    spec_decoder: SpeculativeDecoder
    queue: RequestQueue
    config: SequenceConfig
    threads: ThreadPolicy
    clock: Clock

    def starts(
        self, running: list[Sequence], may_start: Callable[[WorkerRequest], bool]
    ) -> Iterator[Sequence]:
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
        self, request: WorkerRequest, running: list[Sequence]
    ) -> tuple[Backend, Allocation | None]:
        """Where it can run, if it can now."""
        most = request.sampling_params.max_tokens or self.config.model.context
        if request.is_seeded:
            # Sums over the pool's cells round differently in another order, which others change.
            cells = min(len(request.prompt) + most, self.config.model.context)
            taken = [g.backend.cells for g in running if g.request.is_seeded]
            if sum(taken) + cells > self.backend.cells or len(taken) >= self.backend.sequences:
                return self.backend, None
            backend = self.backend.isolated_context(cells)
            return backend, Allocation(backend, Slot(seq_id=0), CacheCheck("seeded"), set())
        if not self.kv_cache.slot_table.can_run_more:
            request.is_sharing = False
            return self.backend, None
        room = min(most, REPLY_ROOM, self.backend.cells // 8)
        length = min(len(request.prompt) + room, self.config.model.context)
        match = self.kv_cache.match_prefix(request, length)
        leader = next((g for g in running if g.is_worth_awaiting(request, match.tokens)), None)
        request.is_sharing = leader is not None
        if leader:
            leader.share_prefix_with(request.prompt)
            return self.backend, None
        return self.backend, self.kv_cache.allocate(request, match, length)

    def _start(
        self, request: WorkerRequest, backend: Backend, allocation: Allocation, started_ns: int
    ) -> Iterator[Sequence]:
        slot = allocation.slot
        if not self.queue.take(request, started_ns):
            self.give_back(request, backend, slot)
            return
        request.batcher.slow_down(
            self.config.report_interval_ns, is_from_page=request.body.is_from_page
        )
        if self.config.report_interval_ns and request.body.is_from_page:
            self.threads.make_way()
        proposers = self.spec_decoder.proposers_for(request.sampling_params)
        sequence = Sequence(request, allocation, self.config, proposers)
        request.spent("cache", started_ns)
        sequence.report_start(allocation)
        yield sequence


def _may_overtake(request: WorkerRequest, other: WorkerRequest) -> bool:
    if request.is_seeded != other.is_seeded:  # they do not wait for the same room
        return True
    return user_of(request) == user_of(other) and other.overtaken < MAX_OVERTAKEN
