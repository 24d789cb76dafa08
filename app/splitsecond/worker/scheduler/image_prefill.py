"""Encoding a prompt's next tile, and computing it. That is a step of its own, and a long one."""

from splitsecond.errors import PlainError
from splitsecond.protocol.events import Encoded, Prefilled
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import ComputeError
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.scheduler import Scheduler
from splitsecond.worker.scheduler.sequence import Generation
from splitsecond.worker.tuning.threads import ThreadPolicy


class ImagePrefill:
    def __init__(
        self, roster: Scheduler, waitlist: RequestQueue, threads: ThreadPolicy, clock: Clock
    ) -> None:
        self._roster, self._waitlist = roster, waitlist
        self._threads, self._clock = threads, clock
        self._rests_until_ns = 0

    def step(self) -> bool:
        """Whether it took one. Other replies then get as much time as it did."""
        roster = self._roster
        lookers = [generation for generation in roster.running if generation.reading.is_at_tile]
        if not lookers:
            return False
        started_ns = self._clock()
        if started_ns < self._rests_until_ns and len(lookers) < len(roster.running):
            return False
        generation = min(lookers, key=lambda looker: len(looker.reading.tiles))
        roster.flush()
        try:
            self._look(generation)
        except ComputeError as error:
            roster.end(generation, "error", error.explained)
        except PlainError as error:
            roster.end(generation, "error", str(error))
        took_ns = self._clock() - started_ns
        roster.charge(took_ns, but=[generation])
        roster.may_admit = True  # another may be waiting to share it
        self._rests_until_ns = self._clock() + took_ns
        return True

    def _look(self, generation: Generation) -> None:
        job, reading, started_ns = generation.job, generation.reading, self._clock()
        assert job.album
        tile = job.album.tile(reading.tokens[len(reading.resident.tokens)])
        encoded = job.album.projector.encode(
            tile, lambda: job.cancelled or self._waitlist.is_closed
        )
        if encoded is None:
            job.spent("image", started_ns)
            return
        encoded_ns, entry = self._clock(), reading.entry(tile.tokens)
        generation.tell(Encoded(encoded_ns, encoded_ns - started_ns))
        generation.backend.decode_image(entry, encoded, self._threads.for_step(tile.tokens))
        now = self._clock()
        reading.read(entry, None)
        generation.tell(Prefilled(now, tile.tokens, now - encoded_ns))
