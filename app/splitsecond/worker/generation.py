"""One reply in the making: which tokens to compute next, and what each finished step means.

Prefill and decoding are the same thing here: compute the tokens that the sequence lacks, and
sample when it lacks none.
"""

from collections.abc import Callable

from splitsecond.protocol import Emission, Finish, Prefilled, Spent
from splitsecond.worker.backend import Span, Vocabulary
from splitsecond.worker.job import Job
from splitsecond.worker.residency import Resident
from splitsecond.worker.text import TextAssembler


class Generation:
    def __init__(
        self,
        job: Job,
        resident: Resident,
        vocabulary: Vocabulary,
        sample: Callable[[], int],
        *,
        chunk: int,
        max_tokens: int | None,
        limit: int,
    ) -> None:
        self.job = job
        self.resident = resident
        self._vocabulary = vocabulary
        self._sample = sample
        self._chunk = chunk
        self._max_tokens = max_tokens
        self._limit = limit
        self._tokens = list(job.prompt)
        self._text = TextAssembler()
        self._sampling_since_ns: int | None = None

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

    def _extend(self, token: int) -> Finish | None:
        if self._vocabulary.ends_turn(token):
            return "stop"
        self._tokens.append(token)
        if released := self._text.add(self._vocabulary.piece(token)):
            now = self.job.clock()
            if self._sampling_since_ns is not None:
                self.job.emit(Spent(now, "sample", now - self._sampling_since_ns))
                self._sampling_since_ns = None
            self.job.emit(Emission(now, *released))
        if len(self._tokens) - len(self.job.prompt) == self._max_tokens:
            return "length"
        return "context" if len(self._tokens) >= self._limit else None
