"""Read-ahead: prefilling an unsent message while its user types, when nothing else is running.

Each step allocates a slot, prefills one chunk and frees the slot, so a real request never has to
preempt it. The prefix cache carries the progress from one step to the next.
"""

from functools import partial

from splitsecond.worker.backend import BatchEntry, ComputeError
from splitsecond.worker.request import WorkerRequest
from splitsecond.worker.scheduler.chunked_prefill import plan_step
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.scheduler import Scheduler
from splitsecond.worker.scheduler.sequence import Sequence


def read_ahead(scheduler: Scheduler) -> bool:
    """Prefill a chunk of the latest unsent message. Return False if there is no message."""
    queue = scheduler.waiting
    kv_cache = scheduler.kv_cache
    if not (request := queue.latest_unsent):
        return False
    length = len(request.prompt)
    allocation = kv_cache.allocate(request, kv_cache.matcher.best(request, length), length)
    assert allocation, "it fits alone, and nothing else is running"
    sequence = Sequence(request, allocation, scheduler.config)
    try:
        if _can_prefill(sequence):
            _prefill_chunk(sequence, scheduler)
        if not _can_prefill(sequence):
            queue.finish_unsent(request)
    except ComputeError:  # The message will meet the same error when it is sent, and report it.
        queue.finish_unsent(request)
    kv_cache.free(sequence.slot)
    return True


def _prefill_chunk(sequence: Sequence, scheduler: Scheduler) -> None:
    [count] = plan_step([sequence.demand()], scheduler.prefill_costs.token_ns)
    entry = sequence.batch_entry(count)
    should_abort = partial(_should_abort, scheduler.waiting, sequence.request, entry)
    logits = sequence.backend.decode([entry], scheduler.threads.for_step(count), should_abort)
    if logits is not None:
        sequence.record_prefill(entry, logits)
        if sequence.needs_checkpoint:
            scheduler.kv_cache.checkpoint(sequence.slot)


def _should_abort(queue: RequestQueue, unsent: WorkerRequest, entry: BatchEntry) -> bool:
    """Abort for any waiting request, except the sent message if it needs these very tokens."""
    if not queue.changed.is_set():
        return False
    end = entry.position + len(entry.tokens)
    return queue.is_closed or any(
        request.body.conversation != unsent.body.conversation
        or not request.sampling_params.reuse
        or request.prompt[:end] != unsent.prompt[:end]
        for request in queue.requests
    )


def _can_prefill(sequence: Sequence) -> bool:
    # Read-ahead stops at an image, because encoding a tile would keep requests waiting too long.
    return sequence.is_prefilling and not sequence.is_at_tile
