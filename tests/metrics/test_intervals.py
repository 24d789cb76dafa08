import random

import numpy as np
import pytest

from splitsecond.metrics.fitting import FitPoint, fit
from splitsecond.metrics.intervals import (
    critical_t,
    paired_ratio,
    percentile,
    typical,
    unpaired_ratio,
)


@pytest.mark.parametrize(
    ("freedom", "confidence", "tabled"),
    [(1, 0.95, 12.706), (2, 0.95, 4.303), (5, 0.99, 4.032), (10, 0.95, 2.228), (1000, 0.95, 1.962)],
)
def test_students_t_is_the_tables(freedom, confidence, tabled):
    assert critical_t(freedom, confidence) == pytest.approx(tabled, abs=0.001)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_fit_and_its_errors_are_those_of_numpy(degree):
    dice = random.Random(0)
    points = [FitPoint(x, 5 + 2 * x + dice.gauss(0, x / 9), x) for x in range(100, 4000, 170)]
    x, y, scale = np.array(points).T
    rows = np.vander(x, degree + 1, increasing=True) / scale[:, None]
    pulls = np.linalg.pinv(rows)
    terms = pulls @ (y / scale)
    misses = (y / scale - rows @ terms) / (1 - np.diag(rows @ pulls))
    found = fit(points, degree)
    assert found.coefficients == pytest.approx(terms)
    assert found.errors == pytest.approx(np.linalg.norm(pulls * misses, axis=1))


def test_a_line_through_two_places_is_no_fit():
    assert fit([FitPoint(x, x, 1) for x in (1, 1, 2, 2)], 1) is None


@pytest.mark.parametrize("noise_of", [lambda y: 0.1 * y, lambda y: 30], ids=["relative", "flat"])
def test_a_lines_intervals_hold_the_truth_whatever_the_noise_is_like(noise_of):
    dice, held = random.Random(1), 0
    truth = {x: 243 + 0.77 * x for x in (128, 256, 512, 1024, 2048)}
    for _ in range(300):
        line = fit([FitPoint(x, dice.gauss(y, noise_of(y)), y) for x, y in [*truth.items()] * 6], 1)
        held += (not line.term(0).excludes(243)) + (not line.term(1).excludes(0.77))
    assert 0.92 <= held / 600 <= 0.99


def test_pairing_cancels_drift_which_unpaired_runs_keep():
    seconds = [100, 200, 400, 800]
    firsts = [1.1 * value for value in seconds]
    assert paired_ratio(list(zip(firsts, seconds, strict=True))).margin == pytest.approx((1.1, 1.1))
    assert unpaired_ratio(firsts, seconds).value == pytest.approx(1.1)
    assert not unpaired_ratio(firsts, seconds).excludes(1)


def test_unpaired_intervals_hold_the_truth_for_unlike_groups():
    dice = random.Random(2)
    ratios = (
        unpaired_ratio(
            [dice.lognormvariate(0, 0.3) for _ in range(4)],
            [dice.lognormvariate(0, 0.05) for _ in range(20)],
        )
        for _ in range(500)
    )
    assert 0.01 <= sum(ratio.excludes(1) for ratio in ratios) / 500 <= 0.07


def test_too_few_samples_give_no_interval_and_none_give_nothing():
    assert (typical([4]).margin, unpaired_ratio([4], [1, 2]).margin) == (None, None)
    assert (typical([]), paired_ratio([]), percentile([], 50)) == (None, None, None)
