"""How many threads each step gets.

The engine's threads spin while they wait for each other, so one that loses its core stalls them
all. By default we use the cores that other programs, such as the browser, leave free.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import psutil

from splitsecond.protocol import Clock

MOST_THREADS = 16  # beyond this, memory is the limit and waiting for each other only adds cost
LOOK_EVERY_S = 0.25  # the system counts idle time in ticks of 10 ms
LOOKS_TO_YIELD = 4  # fewer busy ones are only a burst, such as the page drawing a new turn


class ThreadPolicy(Protocol):
    def for_step(self, tokens: int) -> int: ...


@dataclass(frozen=True)
class FixedThreads:
    count: int

    def for_step(self, tokens: int) -> int:
        return self.count


class YieldingThreads:
    def __init__(
        self, most: int, decode_worth: float, spare_seconds: Callable[[], float], clock: Clock
    ) -> None:
        """`decode_worth` is the share of decoding speed that the last thread adds."""
        self._most = most
        self._decode_worth = decode_worth
        self._spare_seconds = spare_seconds
        self._clock = clock
        self._looked_ns, self._spare_s = clock(), spare_seconds()
        self._free_cores = (float(most),) * LOOKS_TO_YIELD

    def for_step(self, tokens: int) -> int:
        # Another program that takes a tenth of a core from us stalls every thread for that tenth.
        worth = self._decode_worth if tokens == 1 else 1 / self._most
        return max(1, min(self._most, int(max(self._free_cores) + worth)))

    def look(self) -> None:
        now, spare_s = self._clock(), self._spare_seconds()
        free = (spare_s - self._spare_s) / ((now - self._looked_ns) / 1e9)
        self._free_cores = (*self._free_cores[1:], free)
        self._looked_ns, self._spare_s = now, spare_s

    def keep_looking(self) -> None:
        """Also between replies, so that the first step of the next one has fresh news."""
        while True:
            time.sleep(LOOK_EVERY_S)
            self.look()


def usable_cores() -> int:
    return min(psutil.cpu_count(logical=False) or MOST_THREADS, len(our_cpus()), MOST_THREADS)


def spare_cpu_seconds() -> float:
    """CPU time so far that no other program took: what was idle, and what we used."""
    times = psutil.cpu_times(percpu=True)
    ours = [times[cpu] for cpu in our_cpus() if cpu < len(times)]
    return sum(cpu.idle + getattr(cpu, "iowait", 0) for cpu in ours) + time.process_time()


def our_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
