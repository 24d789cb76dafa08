"""Read-ahead: prefilling an unsent message while its user types, when nothing else is running.

Each step allocates a slot, prefills one chunk and frees the slot, so a real request never has to
preempt it. The prefix cache carries the progress from one step to the next.
"""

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
        """Prefill a chunk of the latest unsent message. Return False if there is no message."""
        if not (request := self.queue.latest_unsent):
            return False
        length = len(request.prompt)
        match = self.kv_cache.match_prefix(request, length)
        allocation = self.kv_cache.allocate(request, match, length)
        assert allocation, "it fits alone, and nothing else is running"
        sequence = Sequence(request, allocation, self.config)
        try:
            if _can_prefill(sequence):
                self._prefill_chunk(sequence)
            if not _can_prefill(sequence):
                self.queue.finish_unsent(request)
        except ComputeError:  # The message will meet the same error when it is sent, and report it.
            self.queue.finish_unsent(request)
        self.kv_cache.free(sequence.slot)
        return True

    def _prefill_chunk(self, sequence: Sequence) -> None:
        [count] = plan_step([sequence.demand()], self.prefill_costs.token_ns)
        entry = sequence.batch_entry(count)
        threads = self.threads.for_step(count)
        logits = sequence.backend.decode(
            [entry], threads, lambda: self._should_abort(sequence.request, entry)
        )
        if logits is not None:
            sequence.record_prefill(entry, logits)
            if sequence.needs_checkpoint:
                self.kv_cache.checkpoint(sequence.slot)

    def _should_abort(self, unsent: WorkerRequest, entry: BatchEntry) -> bool:
        """Abort for any waiting request, except the sent message if it needs these very tokens."""
        if not self.queue.changed.is_set():
            return False
        end = entry.position + len(entry.tokens)
        return self.queue.is_closed or any(
            request.body.conversation != unsent.body.conversation
            or not request.sampling_params.reuse
            or request.prompt[:end] != unsent.prompt[:end]
            for request in self.queue.requests
        )


def _can_prefill(sequence: Sequence) -> bool:
    # Read-ahead stops at an image, because encoding a tile would keep requests waiting too long.
    return sequence.is_prefilling and not sequence.is_at_tile
