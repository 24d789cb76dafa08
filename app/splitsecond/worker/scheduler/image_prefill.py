"""Image prefill. Encoding one tile and decoding its embedding is a long step of its own."""

from splitsecond.errors import PlainError
from splitsecond.protocol.events import Encoded, Prefilled
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import ComputeError
from splitsecond.worker.scheduler.batch import StepResult
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.sequence import Sequence
from splitsecond.worker.tuning.threads import ThreadPolicy


class ImagePrefill:
    def __init__(self, queue: RequestQueue, threads: ThreadPolicy, clock: Clock) -> None:
        self._queue = queue
        self._threads = threads
        self._clock = clock
        self._next_turn_ns = 0

    def next_sequence(self, running: list[Sequence]) -> Sequence | None:
        """Return the sequence whose tile should go next, unless it is the turn of text."""
        at_tile = [sequence for sequence in running if sequence.is_at_tile]
        if not at_tile:
            return None
        if len(at_tile) < len(running) and self._clock() < self._next_turn_ns:
            return None
        return min(at_tile, key=lambda sequence: len(sequence.pending_tiles))

    def run(self, sequence: Sequence, started_ns: int) -> StepResult:
        failure = None
        try:
            self._prefill_tile(sequence)
        except ComputeError as error:
            failure = error.explained
        except PlainError as error:
            failure = str(error)
        ended_ns = self._clock()
        took_ns = ended_ns - started_ns
        self._next_turn_ns = ended_ns + took_ns  # The other sequences now get as much time.
        return StepResult(None, took_ns, ended_ns, failure)

    def _prefill_tile(self, sequence: Sequence) -> None:
        started_ns = self._clock()
        request = sequence.request
        assert request.images
        tile = request.images.tile(sequence.tokens[sequence.num_computed_tokens])
        embedding = request.images.projector.encode(
            tile, lambda: request.cancelled or self._queue.is_closed
        )
        if embedding is None:
            request.spent("image", started_ns)
            return
        encoded_ns = self._clock()
        sequence.report_progress(Encoded(encoded_ns, encoded_ns - started_ns))
        entry = sequence.batch_entry(tile.tokens)
        sequence.backend.decode_image(entry, embedding, self._threads.for_step(tile.tokens))
        now = self._clock()
        sequence.record_prefill(entry, [])
        sequence.report_progress(Prefilled(now, tile.tokens, now - encoded_ns))
