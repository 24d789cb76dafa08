"""Drafts from a draft model: a smaller model's greedy continuation of the sequence."""

from dataclasses import dataclass

from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.backend import Backend, BatchEntry, ComputeError
from splitsecond.worker.kv_cache.cached_prefix import common_prefix_length
from splitsecond.worker.spec_decode.speculative_decoder import AcceptanceRate, Proposal
from splitsecond.worker.spec_decode.step_costs import SIZES
from splitsecond.worker.tuning.threads import ThreadPolicy

PRIOR = 0.8
IDLE_DECAY = 0.995  # The rate decays in every step, so that an unused model gets another try.
MAX_DRAFT = SIZES[-2] - 1
FIRST_DRAFT = 3  # The length doubles after each draft that is accepted in full.
CATCH_UP = 64  # The draft model prefills at most this many tokens in one step.
# It prefills a prompt only for a reply that has gone on for about as long as that will take.
PREFILLED_PER_DECODED = 8


@dataclass(eq=False)
class DraftModel:
    """The draft model. It has one sequence, so it serves a reply only while that decodes alone."""

    backend: Backend
    vocabulary_size: int  # Both models know the tokens below this.
    token_ns: float
    threads: ThreadPolicy
    clock: Clock

    def __post_init__(self) -> None:
        self.acceptance_rate = AcceptanceRate(PRIOR)
        self._cached: list[int] = []
        self._sampler = self.backend.sampler(SamplingParams(temperature=0), ())

    def can_follow(self, tokens: list[int], max_uncached: int) -> bool:
        uncached = tokens[common_prefix_length(self._cached, tokens) :]
        if len(tokens) + MAX_DRAFT > self.backend.cells or len(uncached) > max_uncached:
            return False
        return max(uncached, default=0) < self.vocabulary_size

    def continuation(self, tokens: list[int], count: int) -> list[int]:
        """Return up to `count` tokens, or none while the model is catching up on the prompt."""
        self._truncate(min(common_prefix_length(self._cached, tokens), len(tokens) - 1))
        uncached = tokens[len(self._cached) :]
        draft: list[int] = []
        try:
            token = self._next_token(uncached[:CATCH_UP])
            while len(uncached) <= CATCH_UP and token < self.vocabulary_size:
                draft.append(token)
                if len(draft) == count:
                    break
                token = self._next_token([token])
        except ComputeError:  # The reply can do without a draft.
            self.forget()
        return draft

    def forget(self) -> None:
        self._truncate(0)

    def _truncate(self, length: int) -> None:
        del self._cached[self.backend.truncate(0, length) :]

    def _next_token(self, tokens: list[int]) -> int:
        started_ns = self.clock()
        entry = BatchEntry(0, len(self._cached), tokens, 1)
        logits = self.backend.decode([entry], self.threads.for_step(len(tokens)))
        assert logits, "nothing can abort it"
        self._cached += tokens
        if len(tokens) == 1:
            took_ns = min(self.clock() - started_ns, 2 * self.token_ns)
            self.token_ns += (took_ns - self.token_ns) / 8
        return self._sampler.pick(logits[0])


class DraftModelProposer:
    def __init__(self, model: DraftModel) -> None:
        self._model = model
        self._steps = 0
        self._position = 0
        self._max_length = FIRST_DRAFT
        self._draft: list[int] = []

    def propose(self, tokens: list[int], *, is_alone: bool) -> Proposal | None:
        rate = self._model.acceptance_rate
        rate.decay(IDLE_DECAY)
        for drafted, token in zip(self._draft, tokens[self._position :], strict=False):
            rate.record(is_accepted=drafted == token)
            if drafted != token:
                self._max_length = FIRST_DRAFT
                break
        else:
            self._max_length = min(max(self._max_length, 2 * len(self._draft) + 1), MAX_DRAFT)
        self._draft = []
        self._steps += 1
        max_uncached = CATCH_UP + PREFILLED_PER_DECODED * self._steps
        if not (is_alone and self._model.can_follow(tokens, max_uncached)):
            return None
        return Proposal([rate.chance] * self._max_length, self._model.token_ns)

    def draft(self, tokens: list[int], count: int) -> list[int]:
        self._position = len(tokens)
        self._draft = self._model.continuation(tokens, count)
        return self._draft
