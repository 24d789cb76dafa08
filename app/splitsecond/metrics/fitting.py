"""Weighted least-squares polynomial fits, with confidence intervals.

Each point is weighted by its expected error. The intervals use HC3 "sandwich" standard errors,
which come from the residuals, and so hold even where that expectation is wrong.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import NamedTuple

from splitsecond.metrics.intervals import CONFIDENCE, Interval, critical_t, t_interval

Matrix = list[list[float]]


class FitPoint(NamedTuple):
    x: float
    y: float
    scale: float  # This is the expected error, in any unit that all points share.


@dataclass(frozen=True)
class Fit:
    coefficients: list[float]  # They multiply 1, x, x² and so on.
    errors: list[float]
    degrees_of_freedom: list[int]

    def at(self, x: float) -> float:
        return sum(coefficient * x**power for power, coefficient in enumerate(self.coefficients))

    def term(self, power: int, confidence: float = CONFIDENCE) -> Interval:
        freedom = self.degrees_of_freedom[power]
        return t_interval(self.coefficients[power], self.errors[power], freedom, confidence)


def fit(points: Sequence[FitPoint], degree: int) -> Fit | None:
    """Fit a polynomial, or return None without a spare x value to test the curve against."""
    powers = range(degree + 1)
    if len({point.x for point in points}) <= len(powers):
        return None
    max_x = max(abs(point.x) for point in points)  # Dividing by it keeps the sums near 1.
    rows = [[(p.x / max_x) ** power / p.scale for power in powers] for p in points]
    values = [p.y / p.scale for p in points]
    inverse = _inverse([[sum(row[i] * row[j] for row in rows) for j in powers] for i in powers])
    influences = [[_dot(line, row) for line in inverse] for row in rows]
    terms = [_dot([influence[power] for influence in influences], values) for power in powers]
    residuals = [  # Each is the error at one point of a fit to all the other points.
        (value - _dot(row, terms)) / max(1 - _dot(row, influence), 1e-9)
        for row, value, influence in zip(rows, values, influences, strict=True)
    ]
    errors = [
        math.hypot(*(row[power] * e for row, e in zip(influences, residuals, strict=True)))
        for power in powers
    ]
    return Fit(
        [terms[power] / max_x**power for power in powers],
        [errors[power] / max_x**power for power in powers],
        [len(points) - len(powers)] * len(powers),
    )


def allowing_for_drift(whole: Fit, rounds: Sequence[Fit]) -> Fit:
    """Widen each term's interval to the spread between rounds, whose points drift together."""
    if len(rounds) < 2:
        return whole
    errors, degrees_of_freedom = list(whole.errors), list(whole.degrees_of_freedom)
    for power in range(len(errors)):
        spread = stdev(own.coefficients[power] for own in rounds) / math.sqrt(len(rounds))
        half_width = errors[power] * critical_t(degrees_of_freedom[power], CONFIDENCE)
        if spread * critical_t(len(rounds) - 1, CONFIDENCE) > half_width:
            errors[power], degrees_of_freedom[power] = spread, len(rounds) - 1
    return Fit(whole.coefficients, errors, degrees_of_freedom)


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(first, second, strict=True))


def _inverse(matrix: Matrix) -> Matrix:
    """Invert a positive definite matrix by Gauss-Jordan elimination. No pivot can be zero."""
    size = len(matrix)
    rows = [[*row, *(1.0 if i == j else 0.0 for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[size:] for row in rows]
