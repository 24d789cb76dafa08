import asyncio
import itertools
from unittest.mock import Mock

import pytest

from splitsecond.engines.local import open_requests
from splitsecond.engines.local.watchdog import Vitals, until_frozen
from splitsecond.protocol.events import Finished
from splitsecond.protocol.request import Request
from splitsecond.suspension import RunningClock
from tests.support.events import MS, ManualClock

AFTER_S, LOOKS = 0.001, 300


@pytest.mark.parametrize(
    ("vitals_at", "is_awaited", "frozen_s"),
    [
        (lambda n: Vitals(0, 0, 0, is_stopped=True), True, 12 * AFTER_S),
        (lambda n: Vitals(0, n * AFTER_S / 10 / 1000, 0, False), True, 12 * AFTER_S),
        (lambda n: Vitals(0, 0, 0, is_stopped=True), False, None),
        (lambda n: Vitals(n // 5, 0, 0, is_stopped=True), True, None),
        (lambda n: Vitals(0, n * AFTER_S / 10 / 20, 0, is_stopped=True), True, None),
        (lambda n: Vitals(0, 0, n * 2**19, is_stopped=True), True, None),
    ],
    ids=["stays stopped", "only its timers run", "idle", "speaks", "crawls", "grows"],
)
def test_only_a_worker_with_work_and_no_sign_of_life_is_frozen(vitals_at, is_awaited, frozen_s):
    looks, samples = itertools.count(), map(vitals_at, itertools.count())

    def is_awaited_for_a_while():
        if next(looks) == LOOKS:
            raise TimeoutError
        return is_awaited

    try:
        watching = until_frozen(lambda: next(samples), is_awaited_for_a_while, Mock(), AFTER_S)
        found = asyncio.run(watching)
    except TimeoutError:
        found = None
    assert found == (frozen_s and pytest.approx(frozen_s))


def test_a_worker_that_a_signal_stopped_is_resumed_and_not_taken_for_frozen():
    resume = Mock(side_effect=TimeoutError)
    with pytest.raises(TimeoutError):
        asyncio.run(until_frozen(lambda: Vitals(0, 0, 0, True), lambda: True, resume, AFTER_S))


def test_a_suspension_of_this_process_is_neither_silence_nor_loading(monkeypatch):
    system = ManualClock()
    clock = RunningClock(system, lambda: 0)
    monkeypatch.setattr(open_requests, "running_clock", lambda: clock)
    requests = open_requests.OpenRequests(system)
    events = requests.add(Request("r", None, ()))
    system.advance(60_000)
    requests.hand_to(Mock())
    system.advance(60_000)
    assert requests.silence_ns() < MS
    requests.deliver("r", Finished(system(), "stop"))
    _, load, end = (events.get_nowait() for _ in range(3))
    assert (load.phase, round(load.took_ns / MS)) == ("load", 0)
    assert round(end.suspended_ns / MS) == 60_000
