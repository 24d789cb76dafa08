import asyncio
import itertools

import pytest

from splitsecond.engines.watchdog import Vitals, until_frozen

AFTER_S, LOOKS = 0.001, 300


@pytest.mark.parametrize(
    ("vitals_at", "is_awaited", "frozen_s"),
    [
        (lambda n: Vitals(0, 0, 0, is_stopped=True), True, AFTER_S),
        (lambda n: Vitals(0, n * AFTER_S / 10 / 1000, 0, False), True, 12 * AFTER_S),
        (lambda n: Vitals(0, 0, 0, is_stopped=True), False, None),
        (lambda n: Vitals(n // 5, 0, 0, is_stopped=True), True, None),
        (lambda n: Vitals(0, n * AFTER_S / 10 / 20, 0, is_stopped=True), True, None),
        (lambda n: Vitals(0, 0, n * 2**19, is_stopped=True), True, None),
    ],
    ids=["stopped", "only its timers run", "idle", "speaks", "crawls", "grows"],
)
def test_only_a_worker_with_work_and_no_sign_of_life_is_frozen(vitals_at, is_awaited, frozen_s):
    looks, samples = itertools.count(), map(vitals_at, itertools.count())

    def is_awaited_for_a_while():
        if next(looks) == LOOKS:
            raise TimeoutError
        return is_awaited

    try:
        found = asyncio.run(until_frozen(lambda: next(samples), is_awaited_for_a_while, AFTER_S))
    except TimeoutError:
        found = None
    assert found == (frozen_s and pytest.approx(frozen_s))
