"""The cost of a step of a few tokens, in single-token steps. It is far from proportional."""

from bisect import bisect_left
from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from statistics import median

SIZES = (1, 2, 4, 8, 16, 32)
REMEMBERED = 5


class StepCosts:
    def __init__(self, measured_ns: Mapping[int, float]) -> None:
        self.single_ns = measured_ns[1]
        # Each size starts with two samples, so that one slow step cannot rule it out for good.
        self._seen = {n: deque([measured_ns[n] / self.single_ns] * 2, REMEMBERED) for n in SIZES}
        self._steps = self._interpolated()

    def steps(self, size: int) -> float:
        return self._steps[size]

    def observe(self, size: int, took_ns: int) -> None:
        if size == 1:
            self.single_ns += (min(took_ns, 2 * self.single_ns) - self.single_ns) / 4
        elif size <= SIZES[-1]:
            near = SIZES[bisect_left(SIZES, size)]
            self._seen[near].append(took_ns / self.single_ns * self.steps(near) / self.steps(size))
            self._steps = self._interpolated()

    def _interpolated(self) -> dict[int, float]:
        steps = {1: 1.0}
        for low, high in pairwise(SIZES):
            slope = max(0, median(self._seen[high]) - steps[low]) / (high - low)
            steps |= {n: steps[low] + slope * (n - low) for n in range(low + 1, high + 1)}
        return steps
