"""Reading a draft while its user types. Each step lets go of all that it holds, for real work."""

from dataclasses import dataclass

from splitsecond.worker.backend import BatchEntry, ComputeError
from splitsecond.worker.kv_cache.manager import KVCacheManager
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.chunked_prefill import plan_step
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.sequence import Sequence, SequenceConfig
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadPolicy


@dataclass(frozen=True)
class ReadAheadRunner:
    config: SequenceConfig
    kv_cache: KVCacheManager
    queue: RequestQueue
    threads: ThreadPolicy
    prefill_costs: PrefillCostModel

    def step(self) -> bool:
        """Whether there was a draft to work on."""
        if not (request := self.queue.latest_unsent):
            return False
        allocation = self.kv_cache.allocate(
            request, self.kv_cache.match_prefix(request, len(request.prompt)), len(request.prompt)
        )
        assert allocation, "it fits alone, and nothing else is running"
        sequence = Sequence(request, allocation, self.config)
        try:
            if sequence.is_prefilling and not sequence.is_at_tile:
                self._read(sequence)
            # Encoding a tile would keep real work waiting for too long.
            if sequence.is_at_tile or not sequence.is_prefilling:
                self.queue.finish_unsent(request)
        except ComputeError:  # the message will meet it too, and tell of it
            self.queue.finish_unsent(request)
        self.kv_cache.release(allocation.slot)
        return True

    def _read(self, sequence: Sequence) -> None:
        [count] = plan_step([sequence.demand()], self.prefill_costs.token_ns)
        entry, threads = sequence.batch_entry(count), self.threads.for_step(count)
        rows = sequence.backend.decode(
            [entry], threads, lambda: self._is_in_the_way(sequence.request, entry)
        )
        if rows is not None:
            sequence.record_prefill(entry, rows)
            if sequence.needs_checkpoint:
                self.kv_cache.checkpoint(sequence.slot)

    def _is_in_the_way(self, unsent: WorkerRequest, entry: BatchEntry) -> bool:
        """Of a request, unless that is its own message and needs just these tokens."""
        if not self.queue.news.is_set():
            return False
        end = entry.position + len(entry.tokens)
        return self.queue.is_closed or any(
            request.body.conversation != unsent.body.conversation
            or not request.sampling_params.reuse
            or request.prompt[:end] != unsent.prompt[:end]
            for request in self.queue.line
        )
