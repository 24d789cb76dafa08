"""The sampling of benchmarks, and the comparison of their results with their targets."""

import random
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")

# This lets the last arm's threads stop spinning, and the worker forget their load.
REST_S = 0.6


@dataclass(frozen=True)
class Result:
    measure: str
    unit: str
    bound: Literal["≥", "≤"]
    target: float
    samples: list[float]
    detail: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def holds(self) -> bool:
        return self.median >= self.target if self.bound == "≥" else self.median <= self.target

    def interval(self) -> tuple[float, float]:
        """Return the median's 95% bootstrap interval."""
        draw = random.Random(0).choices
        medians = [statistics.median(draw(self.samples, k=len(self.samples))) for _ in range(2000)]
        cuts = statistics.quantiles(medians, n=40)
        return cuts[0], cuts[-1]


def interleave(
    arms: Mapping[str, Callable[[], T]], rounds: int, rest_s: float = REST_S
) -> dict[str, list[T]]:
    """Run each arm once a round, forwards and then backwards, so that drift favours none."""
    samples: dict[str, list[T]] = {name: [] for name in arms}
    for round_ in range(rounds):
        for name in reversed(list(arms)) if round_ % 2 else arms:
            time.sleep(rest_s)
            samples[name].append(arms[name]())
    return samples


def rate_ratio(
    measure: str, target: float, samples: Mapping[str, list[float]], ours: str, theirs: str
) -> Result:
    ratios = [a / b for a, b in zip(samples[ours], samples[theirs], strict=True)]
    rates = [f"{name} {statistics.median(samples[name]):.1f}" for name in (ours, theirs)]
    return Result(measure, "×", "≥", target, ratios, f"{', '.join(rates)} tok/s")
