import asyncio

import pytest

from harness.fakes.clock import MS, T0, ManualClock
from splitsecond import suspension
from splitsecond.protocol.quantities import NS_PER_S, system_clock
from splitsecond.suspension import RunningClock, running_timeout
from tests.support.events import at


def clock_after(gap_ms, cpu_ms):
    system, cpu = ManualClock(), ManualClock()
    clock = RunningClock(system, cpu)
    system.advance(gap_ms)
    cpu.advance(cpu_ms)
    return clock


@pytest.mark.parametrize(
    ("gap_ms", "cpu_ms", "running_ms"),
    [(15_000, 20, 20), (15_000, 800, 50), (3000, 3000, 3000), (3000, 1500, 3000), (300, 0, 300)],
    ids=["suspended", "in a step of 16 threads", "GIL held", "on half a core", "brief"],
)
def test_the_clock_stands_still_only_while_the_process_does(gap_ms, cpu_ms, running_ms):
    assert clock_after(gap_ms, cpu_ms)() == at(running_ms)


def test_instants_are_converted_before_during_and_after_a_suspension():
    clock = clock_after(15_020, 20)
    assert [clock.to_running(at(ms)) for ms in (10, 9000, 15_030)] == [at(10), at(20), at(30)]
    assert [clock.to_system(at(ms)) for ms in (10, 30)] == [at(10), at(15_030)]
    assert clock.suspended_between(T0, at(16_000)) == 15_000 * MS
    assert clock.suspended_between(at(10_020), at(16_000)) == 5000 * MS


def test_a_timeout_counts_only_the_time_that_the_process_ran(monkeypatch):
    clock = ManualClock()
    monkeypatch.setattr(suspension, "running_clock", lambda: clock)
    survived = []

    async def wait():
        async with running_timeout(0.01):
            await asyncio.sleep(0.05)
            survived.append(True)
            clock.advance(10)
            await asyncio.sleep(30)

    with pytest.raises(TimeoutError):
        asyncio.run(wait())
    assert survived


def test_a_timeout_that_has_ended_cancels_nothing_later():
    async def wait():
        async with running_timeout(0.01):
            started_ns = system_clock()
        await asyncio.sleep(0.05)
        return (system_clock() - started_ns) / NS_PER_S

    assert asyncio.run(wait()) > 0.01
