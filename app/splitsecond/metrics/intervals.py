"""Means and ratios of noisy samples, with confidence intervals from Student's t.

The errors of times and rates grow with their size, so ratios and typical values use logarithms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, variance

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Interval:
    value: float
    margin: tuple[float, float] | None  # A single sample has no margin.

    def excludes(self, number: float) -> bool:
        return self.margin is not None and not self.margin[0] <= number <= self.margin[1]

    def exp(self) -> "Interval":
        # With two or three samples, a bound can be too large for a float.
        low, high = (math.exp(min(bound, 700)) for bound in self.margin or (0, 0))
        return Interval(math.exp(self.value), self.margin and (low, high))


def t_interval(value: float, error: float, freedom: int, confidence: float) -> Interval:
    """Return the interval around a value, given its standard error and degrees of freedom."""
    if freedom < 1:
        return Interval(value, None)
    half_width = error * critical_t(freedom, confidence)
    return Interval(value, (value - half_width, value + half_width))


def mean(values: Sequence[float], confidence: float = CONFIDENCE) -> Interval:
    error = math.sqrt(_variance_of_mean(values))
    return t_interval(fmean(values), error, len(values) - 1, confidence)


def typical(values: Sequence[float]) -> Interval | None:
    """Return the geometric mean."""
    return mean(_logs(values)).exp() if values else None


def paired_ratio(
    pairs: Sequence[tuple[float, float]], confidence: float = CONFIDENCE
) -> Interval | None:
    """Return the geometric mean of first / second. Drift cancels within a close pair."""
    return mean(_logs([a / b for a, b in pairs]), confidence).exp() if pairs else None


def unpaired_ratio(firsts: Sequence[float], seconds: Sequence[float]) -> Interval:
    """Return the ratio of geometric means by Welch's method, which allows unequal variances."""
    groups = [_logs(firsts), _logs(seconds)]
    difference = fmean(groups[0]) - fmean(groups[1])
    if min(map(len, groups)) < 2:
        return Interval(math.exp(difference), None)
    squares = [_variance_of_mean(group) for group in groups]
    spread = sum(square**2 / (len(g) - 1) for square, g in zip(squares, groups, strict=True))
    freedom = max(1, int(sum(squares) ** 2 / spread)) if spread else 1
    return t_interval(difference, math.sqrt(sum(squares)), freedom, CONFIDENCE).exp()


def is_significant(ratio: Interval, drift: Interval | None = None) -> bool:
    """Return whether a ratio is significant, and larger than the drift between identical runs."""
    exceeds_drift = not drift or abs(math.log(ratio.value)) > abs(math.log(drift.value))
    return ratio.excludes(1) and exceeds_drift


def percentile(values: Sequence[float], percent: int) -> float | None:
    """Return a percentile by nearest rank, so that it is a value that was really measured."""
    return sorted(values)[math.ceil(percent * len(values) / 100) - 1] if values else None


@cache
def critical_t(freedom: int, confidence: float) -> float:
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        is_too_narrow = _t_probability_within(angle, freedom) < confidence
        low, high = (angle, high) if is_too_narrow else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _t_probability_within(angle: float, freedom: int) -> float:
    """Return P(|t| < √freedom · tan(angle)) for Student's t, by an exact, finite series."""
    is_odd = freedom % 2 == 1
    term = math.cos(angle) if is_odd else 1.0
    total = 0.0
    for power in range(freedom % 2, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total


def _logs(values: Sequence[float]) -> list[float]:
    return [math.log(value) for value in values]


def _variance_of_mean(values: Sequence[float]) -> float:
    return variance(values) / len(values) if len(values) > 1 else 0
