"""Speculative decoding: choosing the proposer and draft length that promise the best throughput."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import NamedTuple, Protocol

from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.spec_decode.step_costs import SIZES, StepCosts

MIN_GAIN = 1.15  # Acceptance rates and costs are both estimates, so a small gain is not trusted.
PRIOR_WEIGHT = 6  # A rate's prior counts as much as this many tokens.
DECAY = 0.97


class AcceptanceRate:
    """The share of drafted tokens that are accepted, from a prior and mostly recent results."""

    def __init__(self, prior: float) -> None:
        self.chance = self._prior = prior
        self._accepted = self._proposed = 0.0

    def record(self, *, is_accepted: bool) -> None:
        if is_accepted:
            self._accepted += 1
        self._proposed += 1
        self.decay()

    def decay(self, factor: float = DECAY) -> None:
        self._accepted *= factor
        self._proposed *= factor
        accepted = self._accepted + PRIOR_WEIGHT * self._prior
        self.chance = accepted / (self._proposed + PRIOR_WEIGHT)


class Proposal(NamedTuple):
    chances: Sequence[float]  # Each is a token's chance of acceptance, given those before it.
    token_ns: float = 0  # Drafting one token takes this long.


class Proposer(Protocol):
    """A source of drafts for one sequence. It learns from the tokens that actually follow."""

    def propose(self, tokens: list[int], *, is_alone: bool) -> Proposal | None: ...

    def draft(self, tokens: list[int], count: int) -> list[int]:
        """Return up to `count` tokens of the last proposal."""


class Draft(NamedTuple):
    tokens: list[int]
    took_ns: int


def best_length(
    proposal: Proposal, limit: int, step_size: int, costs: StepCosts
) -> tuple[float, int]:
    """Return the best expected speed-up, and the draft length that gives it, which may be 0."""
    limit = min(limit, len(proposal.chances), SIZES[-1] - step_size)
    expected = list(accumulate(accumulate(proposal.chances[: max(0, limit)], mul), initial=0.0))
    best = MIN_GAIN, 0
    for length in {limit, *(size - step_size for size in SIZES)}:
        if 0 < length <= limit:
            steps = costs.steps(step_size + length) + length * proposal.token_ns / costs.single_ns
            gain = (1 + expected[length] / step_size) * costs.steps(step_size) / steps
            best = max(best, (gain, length))
    return best


@dataclass(frozen=True)
class SpeculativeDecoder:
    factories: Sequence[Callable[[], Proposer]]
    costs: StepCosts
    clock: Clock

    def proposers_for(self, params: SamplingParams) -> list[Proposer]:
        return [factory() for factory in self.factories] if params.speculation else []

    def draft(
        self, proposers: Sequence[Proposer], tokens: list[int], limit: int, step_size: int
    ) -> Draft | None:
        started_ns = self.clock()
        best = 0.0, 0
        chosen = None
        for proposer in proposers:
            if proposal := proposer.propose(tokens, is_alone=step_size == 1):
                found = best_length(proposal, limit, step_size, self.costs)
                if found > best:
                    best = found
                    chosen = proposer
        _, length = best
        drafted = chosen.draft(tokens, length) if chosen and length else None
        return Draft(drafted, self.clock() - started_ns) if drafted else None
