"""The decode loop. It takes one job at a time, and ends each with exactly one `Finished`."""

import dataclasses
import secrets
from dataclasses import dataclass

from splitsecond.protocol import Finish, Finished, ModelInfo, Options, Started
from splitsecond.worker.backend import Backend, ComputeError, Vocabulary
from splitsecond.worker.generation import Generation
from splitsecond.worker.job import Job
from splitsecond.worker.residency import Residency, Resident
from splitsecond.worker.threads import ThreadPolicy


@dataclass(frozen=True)
class DecodeLoop:
    backend: Backend
    vocabulary: Vocabulary
    residency: Residency
    threads: ThreadPolicy
    model: ModelInfo
    defaults: Options
    report_interval_ns: int

    def run(self, job: Job) -> None:
        try:
            finish = self._generate(job)
        except ComputeError as error:
            job.emit(Finished(job.clock(), "error", f"The engine failed to compute: {error}."))
        else:
            job.emit(Finished(job.clock(), finish))

    def _generate(self, job: Job) -> Finish:
        if job.request.is_drawn:
            job.pacer.interval_ns = self.report_interval_ns
        options = self._settled(job.request.options)
        with job.timing("cache"):
            resident = self._reuse(job, options)
        job.emit(Started(job.clock(), len(job.prompt), len(resident.tokens), self.model, options))
        with self.backend.sampling(options, job.prompt) as sample:
            generation = Generation(
                job,
                resident,
                self.vocabulary,
                sample,
                chunk=options.prefill_chunk or 1,
                max_tokens=options.max_tokens,
                limit=self.model.context,
            )
            while not job.cancelled:
                if finish := self._step(generation):
                    return finish
        return "cancelled"

    def _step(self, generation: Generation) -> Finish | None:
        job, span = generation.job, generation.next_span()
        started_ns = job.clock()
        if (length := span.position + len(span.tokens)) > generation.resident.room:
            self._make_room(generation.resident, length)
        self.backend.use_threads(self.threads.for_step(len(span.tokens)))
        # The engine calls this back after every graph node, which a one-token step cannot afford.
        should_abort = (lambda: job.cancelled) if len(span.tokens) > 1 else None
        if self.backend.compute(span, should_abort):
            return generation.computed(span, started_ns)
        job.spent("prefill", started_ns)
        return "cancelled"

    def _settled(self, asked: Options) -> Options:
        options = asked.over(self.defaults).over(Options(seed=secrets.randbits(31)))
        if options.prefill == "autoregressive":
            return dataclasses.replace(options, prefill_chunk=1)
        return options

    def _reuse(self, job: Job, options: Options) -> Resident:
        resident = self.residency.claim(job.request.conversation)
        # The last token is always computed: sampling needs its logits.
        shared = resident.shared_with(job.prompt[:-1]) if options.reuse else 0
        del resident.tokens[self.backend.keep(resident.sequence, shared) :]
        self._make_room(resident, len(job.prompt))
        return resident

    def _make_room(self, resident: Resident, length: int) -> None:
        for sequence in self.residency.make_room(resident, length):
            self.backend.keep(sequence, 0)
