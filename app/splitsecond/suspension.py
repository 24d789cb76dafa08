"""A clock that stands still while this process is suspended, as by SIGSTOP or `docker pause`.

A frozen container gets no signal, so a thread reads the clock at short intervals. A long gap
between two readings, in which the process got next to no processor time, was a suspension.
"""

import asyncio
import dataclasses
import threading
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import NamedTuple, TypeVar

from splitsecond.protocol.events import Emission, EngineEvent, Finished, Prefilled
from splitsecond.protocol.quantities import NS_PER_MS, NS_PER_S, Clock, system_clock

HEARTBEAT_NS = 50 * NS_PER_MS
MIN_SUSPENSION_NS = 500 * NS_PER_MS
# A thread that holds the GIL delays the heartbeat too, but it uses the processor meanwhile.
MAX_CPU_SHARE = 0.25

AnyEvent = TypeVar("AnyEvent", bound=EngineEvent)


class _Suspension(NamedTuple):
    start_ns: int  # This is on the system's clock.
    running_ns: int  # The running clock stood at this value throughout.
    total_ns: int  # This is the length of this suspension and all earlier ones.


class RunningClock:
    def __init__(self, system: Clock, cpu_clock: Clock) -> None:
        self._system = system
        self._cpu_clock = cpu_clock
        self._read_ns = system()
        self._cpu_ns = cpu_clock()
        self._suspensions = [_Suspension(0, 0, 0)]
        self._lock = threading.Lock()

    def __call__(self) -> int:
        """Read the clock. The first thread to read it after a suspension records the suspension."""
        with self._lock:
            now_ns = self._system()
            cpu_ns = self._cpu_clock()
            gap_ns = now_ns - self._read_ns
            used_ns = cpu_ns - self._cpu_ns
            total_ns = self._suspensions[-1].total_ns
            if gap_ns >= MIN_SUSPENSION_NS and used_ns < MAX_CPU_SHARE * gap_ns:
                # The process ran on after the last reading, but for at most one heartbeat.
                start_ns = self._read_ns + max(1, min(used_ns, HEARTBEAT_NS))
                running_ns = start_ns - total_ns
                total_ns += now_ns - start_ns
                self._suspensions.append(_Suspension(start_ns, running_ns, total_ns))
            self._read_ns = now_ns
            self._cpu_ns = cpu_ns
            return now_ns - total_ns

    def to_system(self, running_ns: int) -> int:
        index = bisect_right(self._suspensions, running_ns, lo=1, key=lambda one: one.running_ns)
        return running_ns + self._suspensions[index - 1].total_ns

    def to_running(self, system_ns: int) -> int:
        self()  # A suspension may have only just ended.
        index = bisect_right(self._suspensions, system_ns, lo=1, key=lambda one: one.start_ns)
        latest = self._suspensions[index - 1]
        return max(latest.running_ns, system_ns - latest.total_ns)

    def suspended_between(self, start_ns: int, end_ns: int) -> int:
        """Return the time spent suspended between two instants on the system's clock."""
        return end_ns - start_ns - (self.to_running(end_ns) - self.to_running(start_ns))

    def run_heartbeat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_NS / NS_PER_S)
            self()


@cache
def running_clock() -> RunningClock:
    """Return this process's clock. It knows of suspensions from the first call on."""
    clock = RunningClock(system_clock, time.process_time_ns)
    threading.Thread(target=clock.run_heartbeat, daemon=True).start()
    return clock


class SuspensionMarker:
    """A marker that reports each suspension once, in a request's next event that can hold it."""

    def __init__(self, clock: RunningClock, since_ns: int) -> None:
        self._clock = clock
        self._since_ns = since_ns

    def marked(self, event: AnyEvent) -> AnyEvent:
        if not isinstance(event, Prefilled | Emission | Finished):
            return event
        suspended_ns = self._clock.suspended_between(self._since_ns, event.at_ns)
        self._since_ns = event.at_ns
        return dataclasses.replace(event, suspended_ns=suspended_ns) if suspended_ns else event


@asynccontextmanager
async def running_timeout(seconds: float | None) -> AsyncIterator[Callable[[float], None]]:
    """Act as `asyncio.timeout` on the running clock, and yield a function that restarts it."""
    clock = running_clock()
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle | None = None

    def restart(left_s: float) -> None:
        nonlocal timer
        if timer:
            timer.cancel()
        timer = loop.call_later(left_s, expire_if_due, clock() + left_s * NS_PER_S)

    def expire_if_due(due_ns: float) -> None:
        left_ns = due_ns - clock()
        if left_ns > 0:
            restart(left_ns / NS_PER_S)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        if seconds is not None:
            restart(seconds)
        try:
            yield restart
        finally:
            if timer:
                timer.cancel()
