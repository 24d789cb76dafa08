"""Telling a frozen worker from a slow one, which still speaks, computes or reads its model."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import psutil

LOOKS = 10  # counted, not timed: a laptop's sleep must not look like a frozen worker
# One that shows no life may be waiting for a GPU, or for a child of its own.
BENEFIT_OF_DOUBT = 12
# An idle worker's own timers use under half of this share of a core.
MIN_CPU_SHARE = 0.01
MIN_GROWTH_BYTES = 2**20


class Vitals(NamedTuple):
    reports: int
    cpu_s: float
    memory_bytes: int
    is_stopped: bool

    @classmethod
    def of(cls, pid: int, reports: int) -> "Vitals":
        """Raises `psutil.Error` once it has gone."""
        process = psutil.Process(pid)
        is_stopped = process.status() == psutil.STATUS_STOPPED
        return cls(reports, sum(process.cpu_times()[:2]), process.memory_info().rss, is_stopped)

    def show_life(self, before: "Vitals", within_s: float) -> bool:
        return (
            self.reports > before.reports
            or self.cpu_s - before.cpu_s >= MIN_CPU_SHARE * within_s
            or abs(self.memory_bytes - before.memory_bytes) >= MIN_GROWTH_BYTES
        )


async def until_frozen(
    vitals: Callable[[], Vitals],
    is_awaited: Callable[[], bool],
    resume: Callable[[], None],
    after_s: float,
) -> float:
    """Return how long it has been frozen. One that a signal stopped is healthy, and is resumed."""
    last_alive: Vitals | None = None
    looks = 0
    while True:
        await asyncio.sleep(after_s / LOOKS)
        now, still_s = vitals() if is_awaited() else None, (looks := looks + 1) * after_s / LOOKS
        if not (now and last_alive) or now.show_life(last_alive, max(after_s, still_s)):
            last_alive, looks = now, 0
        elif looks >= LOOKS * BENEFIT_OF_DOUBT:
            return still_s
        elif now.is_stopped and looks % LOOKS == 0:
            resume()
