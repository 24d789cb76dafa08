"""Drafts from a draft model: a smaller model's greedy continuation of the sequence."""

from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.worker.backend import Backend, BatchEntry, ComputeError, KVState
from splitsecond.worker.spec_decode.model_proposer import CATCH_UP, MAX_DRAFT, DrafterEstimates
from splitsecond.worker.spec_decode.proposer import DraftRequest, ProposerName
from splitsecond.worker.tuning.threads import ThreadPolicy


class DraftModel:
    """The draft model. It has one sequence, so it serves a reply only while that decodes alone."""

    name: ProposerName = "draft_model"
    prefilled_per_step = 8

    def __init__(
        self,
        backend: Backend,
        vocabulary_size: int,
        token_ns: float,
        threads: ThreadPolicy,
        clock: Clock,
    ) -> None:
        """Both models know the tokens below `vocabulary_size`."""
        self.estimates = DrafterEstimates(token_ns)
        self._backend = backend
        self._vocabulary_size = vocabulary_size
        self._threads = threads
        self._clock = clock
        self._cached: list[int] = []
        # A rollback undoes only a part of one step, so a recurrent state is saved before a draft.
        self._checkpoint: tuple[int, KVState] = 0, b""
        self._sampler = backend.sampler(SamplingParams(temperature=0), ())

    def can_follow(self, request: DraftRequest, max_uncached: int) -> bool:
        tokens = request.tokens
        if not request.is_alone or len(tokens) + MAX_DRAFT > self._backend.cells:
            return False
        uncached = tokens[self._reusable_length(tokens) :]
        return len(uncached) <= max_uncached and max(uncached) < self._vocabulary_size

    def continuation(self, request: DraftRequest, count: int) -> list[int]:
        started_ns = self._clock()
        self._rewind(self._reusable_length(request.tokens))
        uncached = request.tokens[len(self._cached) :]
        try:
            draft = [self._next_token(uncached[:CATCH_UP])]
            if len(uncached) > CATCH_UP:
                return []
            if self._backend.memory == "recurrent":
                self._checkpoint = len(self._cached), self._backend.save(0, partial=True)
            while len(draft) < count and draft[-1] < self._vocabulary_size:
                draft.append(self._next_token(draft[-1:]))
        except ComputeError:  # The reply can do without a draft.
            self.forget()
            return []
        if len(uncached) <= MAX_DRAFT + 1:
            self.estimates.observe((self._clock() - started_ns) / len(draft))
        return [token for token in draft if token < self._vocabulary_size]

    def forget(self) -> None:
        self._rewind(0)

    def _reusable_length(self, tokens: list[int]) -> int:
        length = min(common_prefix_length(self._cached, tokens), len(tokens) - 1)
        if self._backend.memory != "recurrent" or length == len(self._cached):
            return length
        saved_length, _ = self._checkpoint
        return saved_length if saved_length <= length else 0

    def _rewind(self, length: int) -> None:
        saved_length, state = self._checkpoint
        if length < saved_length:
            self._checkpoint = 0, b""
        elif state and length < len(self._cached):
            self._backend.restore(0, state, partial=True)
        del self._cached[self._backend.truncate(0, length) :]

    def _next_token(self, tokens: list[int]) -> int:
        entry = BatchEntry(0, len(self._cached), tokens, 1)
        logits = self._backend.decode([entry], self._threads.for_step(len(tokens)))
        assert logits, "nothing can abort it"
        self._cached += tokens
        return self._sampler.pick(logits[0])
