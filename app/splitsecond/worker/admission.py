"""Which of the waiting jobs can start now, and starting them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splitsecond.protocol import CacheCheck, Clock, Finished, ModelInfo, Prompted, Started
from splitsecond.worker.backend import Backend, ComputeError, Vocabulary
from splitsecond.worker.cache.holding import common_length
from splitsecond.worker.cache.keeper import Claim, Keeper
from splitsecond.worker.cache.residency import Resident
from splitsecond.worker.drafts.speculator import Speculator
from splitsecond.worker.generation import Generation
from splitsecond.worker.job import Job
from splitsecond.worker.reading import Reading
from splitsecond.worker.stalls import StallWatch
from splitsecond.worker.waitlist import Waitlist

REPLY_ROOM = 128  # with less left for its reply, a prompt waits for the others to end
WORTH_WAITING_FOR = 32  # tokens of its prompt that another is about to read
MOST_OVERTAKEN = 8  # times, by later prompts that fit when it does not


@dataclass(frozen=True)
class Admission:
    backend: Backend
    vocabulary: Vocabulary
    keeper: Keeper
    speculator: Speculator
    waitlist: Waitlist
    model: ModelInfo
    report_interval_ns: int
    clock: Clock
    cpu_clock: Clock  # processor time that this process has had

    def starts(self, running: Sequence[Generation], *, is_full: bool) -> Iterator[Generation]:
        """Each must be among `running` before the next is asked for. The rest hear their place."""
        blocked: list[Job] = []
        place = 0
        for job in self.waitlist.line:
            is_sharing = False
            if not (is_full or any(other.overtaken >= MOST_OVERTAKEN for other in blocked)):
                started_ns = self.clock()
                try:
                    backend, claim, is_sharing = self._place(job, running)
                except ComputeError as error:
                    if self.waitlist.take(job, started_ns):
                        self.waitlist.let_go(job)
                        job.emit(Finished(self.clock(), "error", error.explained))
                    continue
                if claim:
                    for other in blocked:
                        other.overtaken += 1
                    yield from self._start(job, backend, claim, started_ns)
                    continue
            if not is_sharing:
                blocked.append(job)
            self.waitlist.hold(job, place := place + 1, is_sharing=is_sharing)

    def _place(self, job: Job, running: Sequence[Generation]) -> tuple[Backend, Claim | None, bool]:
        """Where it can run, if it can. If not, whether it waits only to share another's prompt."""
        most = job.options.max_tokens or self.model.context
        if job.is_seeded:
            # Sums over the pool's cells round differently in another order, which others change.
            cells = min(len(job.prompt) + most, self.model.context)
            taken = sum(g.backend.cells for g in running if g.backend is not self.backend)
            if taken + cells > self.backend.cells or len(running) >= self.backend.sequences:
                return self.backend, None, False
            return (
                self.backend.apart(cells),
                Claim(Resident(sequence=0), CacheCheck("seeded")),
                False,
            )
        if not self.keeper.residency.can_run_more:
            return self.backend, None, False
        source = self.keeper.sources.best(job)
        if _awaits_another(job, source.tokens, running):
            return self.backend, None, True
        length = min(len(job.prompt) + min(most, REPLY_ROOM), self.model.context)
        return self.backend, self.keeper.claim(job, source, length), False

    def _start(
        self, job: Job, backend: Backend, claim: Claim, started_ns: int
    ) -> Iterator[Generation]:
        resident, check, read_ahead = claim
        if not self.waitlist.take(job, started_ns):
            backend.close() if job.is_seeded else self.keeper.release(resident)
            return
        job.pacer.slow_down(self.report_interval_ns, is_drawn=job.request.is_drawn)
        reading = Reading(job, resident, set() if job.is_seeded else self.keeper.marks_for(job))
        guessers = self.speculator.guessers_for(job.options)
        stalls, limit = StallWatch(self.cpu_clock), self.model.context
        generation = Generation(reading, backend, self.vocabulary, guessers, stalls, limit)
        job.spent("cache", started_ns)
        now, sizes = self.clock(), (len(job.prompt), len(resident.tokens) - read_ahead)
        job.emit(Prompted(now, job.prompt_text))
        job.emit(
            Started(now, *sizes, self.model, job.options, check, job.opens_reasoning, read_ahead)
        )
        yield generation


def _awaits_another(job: Job, usable: int, running: Sequence[Generation]) -> bool:
    """Whether a running job is about to read enough of this one's prompt, and is not slow at it."""
    for other in running:
        reading, request = other.reading, other.job.request
        is_fellow = request.group is not None and request.group == job.request.group
        is_batched = other.job.options.prefill_chunk != 1
        if (
            reading.is_prefilling
            and not other.job.is_seeded
            and (is_fellow or (job.options.reuse and is_batched))
        ):
            common = common_length(other.job.prompt, job.prompt)
            is_enough = is_fellow or common - usable >= WORTH_WAITING_FOR
            if is_enough and len(reading.resident.tokens) < common:
                if other.backend.memory != "whole":
                    # Without that prompt's logits, this one computes its own last token.
                    is_inside = common == len(job.prompt) < len(other.job.prompt)
                    reading.marks.add(common - is_inside)
                return True
    return False
