"""One reply in the making: which tokens to compute next, and what each finished step means.

Prefill and decoding are the same thing here: compute the tokens that the sequence lacks, and
sample when it lacks none.
"""

from collections.abc import Callable

from splitsecond.protocol import Emission, Finish, Options, Prefilled, Spent
from splitsecond.worker.backend import Span, Vocabulary
from splitsecond.worker.job import Job
from splitsecond.worker.residency import Resident
from splitsecond.worker.stalls import StallWatch
from splitsecond.worker.text import Release, TextAssembler


class Generation:
    def __init__(
        self,
        job: Job,
        resident: Resident,
        vocabulary: Vocabulary,
        sample: Callable[[], int],
        stalls: StallWatch,
        options: Options,
        limit: int,
    ) -> None:
        self.job = job
        self.resident = resident
        self.stalls = stalls
        self._vocabulary = vocabulary
        self._sample = sample
        self._chunk = options.prefill_chunk or 1
        self._max_tokens = options.max_tokens
        self._limit = limit
        self._tokens = list(job.prompt)
        self._text = TextAssembler(options.stop or ())
        self._sampling_since_ns: int | None = None
        self._emitted_ns: int | None = None

    @property
    def is_prefilling(self) -> bool:
        return len(self.resident.tokens) < len(self.job.prompt)

    def next_span(self) -> Span:
        start = len(self.resident.tokens)
        tokens = self._tokens[start : start + self._chunk]
        return Span(self.resident.sequence, start, tokens, start + len(tokens) == len(self._tokens))

    def computed(self, span: Span, started_ns: int) -> Finish | None:
        """Take in a finished step. Gives the reason, if the reply is now over."""
        if self.is_prefilling:
            now = self._sampling_since_ns = self.job.clock()
            self.job.emit(Prefilled(now, len(span.tokens), now - started_ns))
        self.resident.tokens += span.tokens
        return self._extend(self._sample()) if span.wants_logits else None

    def release_held_text(self) -> None:
        """At the end: what looked like the start of a stop string was none."""
        self._emit(self._text.flush(), is_last=True)

    def _extend(self, token: int) -> Finish | None:
        if self._vocabulary.ends_turn(token):
            return "stop"
        self._tokens.append(token)
        release = self._text.add(self._vocabulary.piece(token), self.job.clock())
        self._emit(release, is_last=self._text.has_stopped)
        if self._text.has_stopped:
            return "stop"
        if len(self._tokens) - len(self.job.prompt) == self._max_tokens:
            return "length"
        return "context" if len(self._tokens) >= self._limit else None

    def _emit(self, release: Release | None, *, is_last: bool) -> None:
        if release is None:
            return
        now = self.job.clock()
        if self._sampling_since_ns is not None:
            self.job.emit(Spent(now, "sample", now - self._sampling_since_ns))
            self._sampling_since_ns = None
        cause = self.stalls.cause(now, release.tokens)
        if is_last and self._emitted_ns is not None:
            # Since then the model has only made its stop string or end of turn, which n leaves out.
            now, cause = max(release.made_ns, self._emitted_ns), None
        self._emitted_ns = now
        self.job.emit(Emission(now, release.text, release.tokens, cause))
