"""Choosing whose guess to check, and how much of it: whatever promises most tokens for the time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import NamedTuple, Protocol

from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.spec_decode.step_costs import SIZES, StepCosts

MIN_GAIN = 1.15  # odds and costs are both estimates


class Proposal(NamedTuple):
    chances: Sequence[float]  # for each token, that it is right if those before it are
    token_ns: float = 0  # to guess each


class Proposer(Protocol):
    """It serves one reply, and learns from how that goes on."""

    def offer(self, tokens: list[int], *, is_alone: bool) -> Proposal | None: ...

    def guess(self, tokens: list[int], count: int) -> list[int]:
        """Up to so many of what it has just offered."""


class Draft(NamedTuple):
    tokens: list[int]
    took_ns: int


def best_length(offer: Proposal, most: int, step_size: int, costs: StepCosts) -> tuple[float, int]:
    """The speed against that with no draft, and the length that gives it. Pure."""
    most = min(most, len(offer.chances), SIZES[-1] - step_size)
    expected = list(accumulate(accumulate(offer.chances[: max(0, most)], mul), initial=0.0))
    best = MIN_GAIN, 0
    for length in {most, *(size - step_size for size in SIZES)}:
        if 0 < length <= most:
            steps = costs.steps(step_size + length) + length * offer.token_ns / costs.single_ns
            gain = (1 + expected[length] / step_size) * costs.steps(step_size) / steps
            best = max(best, (gain, length))
    return best


@dataclass(frozen=True)
class SpeculativeDecoder:
    kinds: Sequence[Callable[[], Proposer]]
    costs: StepCosts
    clock: Clock

    def proposers_for(self, options: SamplingParams) -> list[Proposer]:
        return [kind() for kind in self.kinds] if options.speculation else []

    def draft(
        self, proposers: Sequence[Proposer], tokens: list[int], most: int, step_size: int
    ) -> Draft | None:
        started_ns, best, chosen = self.clock(), (0.0, 0), None
        for proposer in proposers:
            offer = proposer.offer(tokens, is_alone=step_size == 1)
            if offer and (found := best_length(offer, most, step_size, self.costs)) > best:
                best, chosen = found, proposer
        guessed = chosen.guess(tokens, best[1]) if chosen and best[1] else None
        return Draft(guessed, self.clock() - started_ns) if guessed else None
