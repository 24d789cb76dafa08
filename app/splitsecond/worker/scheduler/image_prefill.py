"""Encoding a prompt's next tile, and computing it. That is a step of its own, and a long one."""

from splitsecond.errors import PlainError
from splitsecond.protocol.events import Encoded, Prefilled
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import ComputeError
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.scheduler import Scheduler
from splitsecond.worker.scheduler.sequence import Sequence
from splitsecond.worker.tuning.threads import ThreadPolicy


class ImagePrefill:
    def __init__(
        self, scheduler: Scheduler, queue: RequestQueue, threads: ThreadPolicy, clock: Clock
    ) -> None:
        self._scheduler, self._queue = scheduler, queue
        self._threads, self._clock = threads, clock
        self._rests_until_ns = 0

    def step(self) -> bool:
        """Whether it took one. Other replies then get as much time as it did."""
        scheduler = self._scheduler
        lookers = [sequence for sequence in scheduler.running if sequence.is_at_tile]
        if not lookers:
            return False
        started_ns = self._clock()
        if started_ns < self._rests_until_ns and len(lookers) < len(scheduler.running):
            return False
        sequence = min(lookers, key=lambda looker: len(looker.pending_tiles))
        scheduler.flush()
        try:
            self._look(sequence)
        except ComputeError as error:
            scheduler.end(sequence, "error", error.explained)
        except PlainError as error:
            scheduler.end(sequence, "error", str(error))
        took_ns = self._clock() - started_ns
        scheduler.charge(took_ns, but=[sequence])
        scheduler.may_admit = True  # another may be waiting to share it
        self._rests_until_ns = self._clock() + took_ns
        return True

    def _look(self, sequence: Sequence) -> None:
        request, started_ns = sequence.request, self._clock()
        assert request.images
        tile = request.images.tile(sequence.tokens[len(sequence.slot.tokens)])
        encoded = request.images.projector.encode(
            tile, lambda: request.cancelled or self._queue.is_closed
        )
        if encoded is None:
            request.spent("image", started_ns)
            return
        encoded_ns, entry = self._clock(), sequence.batch_entry(tile.tokens)
        sequence.report_progress(Encoded(encoded_ns, encoded_ns - started_ns))
        sequence.backend.decode_image(entry, encoded, self._threads.for_step(tile.tokens))
        now = self._clock()
        sequence.record_prefill(entry, [])
        sequence.report_progress(Prefilled(now, tile.tokens, now - encoded_ns))
