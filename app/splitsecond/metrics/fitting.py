"""Lines and curves through noisy points, with intervals. Pure.

Each point is weighted by how large its error is expected to be. The intervals are HC3 "sandwich"
ones, which come from the errors as they were, and so hold where that expectation is wrong.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import NamedTuple

from splitsecond.metrics.intervals import CONFIDENCE, Interval, around, critical_t

Matrix = list[list[float]]


class FitPoint(NamedTuple):
    x: float
    y: float
    scale: float  # its expected error, in any unit that all points share


@dataclass(frozen=True)
class Fit:
    coefficients: list[float]  # of 1, x, x² and so on
    errors: list[float]
    freedoms: list[int]

    def at(self, x: float) -> float:
        return sum(coefficient * x**power for power, coefficient in enumerate(self.coefficients))

    def term(self, power: int, confidence: float = CONFIDENCE) -> Interval:
        return around(
            self.coefficients[power], self.errors[power], self.freedoms[power], confidence
        )


def fit(points: Sequence[FitPoint], degree: int) -> Fit | None:
    """Needs a place along x to spare: a curve that must pass through a point cannot test it."""
    powers = range(degree + 1)
    if len({point.x for point in points}) <= len(powers):
        return None
    reach = max(abs(point.x) for point in points)  # keeps the sums near 1
    rows = [[(p.x / reach) ** power / p.scale for power in powers] for p in points]
    values = [p.y / p.scale for p in points]
    inverse = _inverse([[sum(row[i] * row[j] for row in rows) for j in powers] for i in powers])
    pulls = [[_dot(line, row) for line in inverse] for row in rows]  # of each point on each term
    terms = [_dot([pull[power] for pull in pulls], values) for power in powers]
    misses = [  # by how much the fit of all the other points would miss each
        (value - _dot(row, terms)) / max(1 - _dot(row, pull), 1e-9)
        for row, value, pull in zip(rows, values, pulls, strict=True)
    ]
    errors = [
        math.hypot(*(pull[power] * miss for pull, miss in zip(pulls, misses, strict=True)))
        for power in powers
    ]
    return Fit(
        [terms[power] / reach**power for power in powers],
        [errors[power] / reach**power for power in powers],
        [len(points) - len(powers)] * len(powers),
    )


def allowing_for_drift(whole: Fit, rounds: Sequence[Fit]) -> Fit:
    """A round's points share the machine's mood, so no term is surer than the rounds agree."""
    errors, freedoms = list(whole.errors), list(whole.freedoms)
    for power in range(len(errors)) if len(rounds) > 1 else ():
        spread = stdev(own.coefficients[power] for own in rounds) / math.sqrt(len(rounds))
        reach = errors[power] * critical_t(freedoms[power], CONFIDENCE)
        if spread * critical_t(len(rounds) - 1, CONFIDENCE) > reach:
            errors[power], freedoms[power] = spread, len(rounds) - 1
    return Fit(whole.coefficients, errors, freedoms)


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(first, second, strict=True))


def _inverse(matrix: Matrix) -> Matrix:
    """Gauss-Jordan. The matrix is positive definite, so no pivot is zero."""
    size = len(matrix)
    rows = [[*row, *(float(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[size:] for row in rows]
