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
    keeper: KVCacheManager
    waitlist: RequestQueue
    threads: ThreadPolicy
    speed: PrefillCostModel

    def step(self) -> bool:
        """Whether there was a draft to work on."""
        if not (job := self.waitlist.latest_unsent):
            return False
        claim = self.keeper.claim(
            job, self.keeper.source_for(job, len(job.prompt)), len(job.prompt)
        )
        assert claim, "it fits alone, and nothing else is running"
        reading = Reading(job, claim.resident, self.keeper.marks_for(job))
        try:
            if reading.is_prefilling and not reading.is_at_tile:
                self._read(reading)
            # Encoding a tile would keep real work waiting for too long.
            if reading.is_at_tile or not reading.is_prefilling:
                self.waitlist.finish_unsent(job)
        except ComputeError:  # the message will meet it too, and tell of it
            self.waitlist.finish_unsent(job)
        self.keeper.release(claim.resident)
        return True

    def _read(self, reading: Reading) -> None:
        [count] = plan_step([reading.want()], self.speed.token_ns)
        entry, threads = reading.entry(count), self.threads.for_step(count)
        rows = self.backend.decode(
            [entry], threads, lambda: self._is_in_the_way(reading.job, entry)
        )
        if rows is not None:
            reading.read(entry, rows[0] if rows else None)
            if reading.wants_checkpoint:
                self.keeper.checkpoint(reading.resident)

    def _is_in_the_way(self, draft: WorkerRequest, entry: BatchEntry) -> bool:
        """Of a request, unless that is its own message and needs just these tokens."""
        if not self.waitlist.news.is_set():
            return False
        end = entry.position + len(entry.tokens)
        return self.waitlist.is_closed or any(
            job.request.conversation != draft.request.conversation
            or not job.options.reuse
            or job.prompt[:end] != draft.prompt[:end]
            for job in self.waitlist.line
        )
