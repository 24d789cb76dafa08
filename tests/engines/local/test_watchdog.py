from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from harness.fakes.clock import MS, ManualClock
from splitsecond.engines.local import open_requests
from splitsecond.engines.local.restart_policy import ATTENDED, UNATTENDED
from splitsecond.engines.local.watchdog import Watchdog
from splitsecond.protocol.events import Finished
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.request import Request
from splitsecond.suspension import RunningClock

# Under both policies, the watchdog checks once a second.
FROZEN = "frozen for 120 s"


@pytest.fixture
def process(monkeypatch):
    process = Mock()
    process.cpu_times.return_value = (0, 0)
    process.memory_info.return_value.rss = 0
    process.status.return_value = psutil.STATUS_SLEEPING
    monkeypatch.setattr(psutil, "Process", lambda _pid: process)
    return process


@pytest.fixture
def worker(process):
    return Mock(progress_messages=0, loading_since_ns=None, is_awaited=True, silence_ns=0)


def watchdog_for(worker, policy=ATTENDED, clock=lambda: 0):
    return Watchdog(worker, 0, Path("a.gguf"), policy, clock)


def check(watchdog, times):
    for _ in range(times):
        watchdog.check()


@pytest.mark.parametrize(
    ("usage_at", "is_awaited", "is_frozen"),
    [
        (lambda n: (0, 0, 0), True, True),
        (lambda n: (0, n / 1000, 0), True, True),
        (lambda n: (0, 0, 0), False, False),
        (lambda n: (n // 5, 0, 0), True, False),
        (lambda n: (0, n / 20, 0), True, False),
        (lambda n: (0, 0, n * 2**19), True, False),
    ],
    ids=["does nothing", "only its timers run", "idle", "sends progress", "is slow", "grows"],
)
def test_only_a_worker_with_work_and_no_activity_is_frozen(
    worker, process, usage_at, is_awaited, is_frozen
):
    worker.is_awaited = is_awaited
    watchdog = watchdog_for(worker)
    for n in range(300):
        worker.progress_messages, cpu_s, process.memory_info().rss = usage_at(n)
        process.cpu_times.return_value = (cpu_s, 0)
        watchdog.check()
        if worker.kill.called:
            break
    assert [call.args for call in worker.kill.mock_calls] == ([(FROZEN,)] if is_frozen else [])
    assert not process.resume.called


def test_a_stopped_worker_is_resumed_each_period_and_killed_only_if_that_fails(worker, process):
    process.status.return_value = psutil.STATUS_STOPPED
    watchdog = watchdog_for(worker)
    check(watchdog, 10)
    assert not process.resume.called
    check(watchdog, 1)
    assert process.resume.call_count == 1
    check(watchdog, 109)
    assert (process.resume.call_count, worker.kill.called) == (11, False)
    check(watchdog, 1)
    worker.kill.assert_called_once_with(FROZEN)


def test_a_sleep_between_two_checks_does_not_make_a_worker_frozen(worker):
    clock = ManualClock()
    watchdog = watchdog_for(worker, clock=clock)
    watchdog.check()
    clock.advance(3_600_000)
    watchdog.check()
    assert not worker.kill.called


def test_unattended_a_silent_worker_is_killed_even_if_its_usage_cannot_be_read(worker, process):
    process.cpu_times.side_effect = psutil.AccessDenied
    watchdog = watchdog_for(worker, UNATTENDED)
    worker.silence_ns = 45 * NS_PER_S
    watchdog.check()
    assert not worker.kill.called
    worker.silence_ns += 1
    watchdog.check()
    worker.kill.assert_called_once_with("silent for 45 s")


def test_unattended_a_load_fails_after_three_minutes_of_running_time_without_progress(worker):
    system = ManualClock()
    clock = RunningClock(system, lambda: 0)
    watchdog = watchdog_for(worker, UNATTENDED, clock)
    worker.loading_since_ns = clock()
    system.advance(3_600_000)  # One long gap between readings is a suspension.
    for _ in range(1790):
        clock()
        system.advance(100)
    watchdog.check()
    assert not worker.fail_loading.called
    for _ in range(20):
        system.advance(100)
        clock()
    watchdog.check()
    worker.fail_loading.assert_called_once_with(
        "The engine stopped answering while loading a.gguf."
    )


def test_attended_a_worker_may_be_silent_or_load_for_any_time(worker):
    worker.silence_ns = 3600 * NS_PER_S
    worker.loading_since_ns = 0
    watchdog_for(worker, clock=lambda: 3600 * NS_PER_S).check()
    assert not worker.kill.called
    assert not worker.fail_loading.called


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
