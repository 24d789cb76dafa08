"""Telling a frozen worker from a slow one, which still speaks, computes or reads its model."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import psutil

LOOKS = 10  # counted, not timed: a laptop's sleep must not look like a frozen worker
# An idle worker's own timers use a tenth of this share of a core.
LEAST_CPU_SHARE = 0.01
LEAST_GROWTH_BYTES = 2**20


class Vitals(NamedTuple):
    reports: int
    cpu_s: float
    memory_bytes: int

    @classmethod
    def of(cls, pid: int, reports: int) -> "Vitals":
        """Raises `psutil.Error` once it has gone."""
        process = psutil.Process(pid)
        return cls(reports, sum(process.cpu_times()[:2]), process.memory_info().rss)

    def show_life(self, before: "Vitals", within_s: float) -> bool:
        return (
            self.reports > before.reports
            or self.cpu_s - before.cpu_s >= LEAST_CPU_SHARE * within_s
            or abs(self.memory_bytes - before.memory_bytes) >= LEAST_GROWTH_BYTES
        )


async def until_frozen(
    vitals: Callable[[], Vitals], is_awaited: Callable[[], bool], after_s: float
) -> None:
    last_alive: Vitals | None = None
    looks = 0
    while looks < LOOKS:
        await asyncio.sleep(after_s / LOOKS)
        now = vitals() if is_awaited() else None
        if now and last_alive and not now.show_life(last_alive, after_s):
            looks += 1
        else:
            last_alive, looks = now, 0
