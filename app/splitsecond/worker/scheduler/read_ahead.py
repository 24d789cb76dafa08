"""Reading a draft while its user types. Each step lets go of all that it holds, for real work."""

from dataclasses import dataclass

from splitsecond.worker.backend import Backend, BatchEntry, ComputeError
from splitsecond.worker.kv_cache.manager import KVCacheManager
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.chunked_prefill import plan_step
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.reading import Reading
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadPolicy


@dataclass(frozen=True)
class ReadAheadRunner:
    backend: Backend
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
        reading = Reading(request, allocation.slot, self.kv_cache.marks_for(request))
        try:
            if reading.is_prefilling and not reading.is_at_tile:
                self._read(reading)
            # Encoding a tile would keep real work waiting for too long.
            if reading.is_at_tile or not reading.is_prefilling:
                self.queue.finish_unsent(request)
        except ComputeError:  # the message will meet it too, and tell of it
            self.queue.finish_unsent(request)
        self.kv_cache.release(allocation.slot)
        return True

    def _read(self, reading: Reading) -> None:
        [count] = plan_step([reading.want()], self.prefill_costs.token_ns)
        entry, threads = reading.entry(count), self.threads.for_step(count)
        rows = self.backend.decode(
            [entry], threads, lambda: self._is_in_the_way(reading.request, entry)
        )
        if rows is not None:
            reading.read(entry, rows[0] if rows else None)
            if reading.wants_checkpoint:
                self.kv_cache.checkpoint(reading.slot)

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
