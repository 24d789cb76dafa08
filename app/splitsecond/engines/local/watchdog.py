"""The watchdog, which tells a hung worker from a slow one. Each worker process has its own.

It applies three rules, whose limits are in `RestartPolicy`:

- Frozen: something waits for the worker, and it shows no progress, CPU use or change in memory.
- Silent: the worker has sent no event for any of its replies, however busy it looks.
- Slow to load: the worker is loading, and has sent no word of its progress.

No rule counts time in which the server was suspended or the laptop slept. The first counts checks
rather than seconds, and the other two use the running clock.
"""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil

from splitsecond.engines.local.restart_policy import RestartPolicy
from splitsecond.protocol.quantities import NS_PER_S, Clock

CHECKS_PER_LIMIT = 10
# A worker that looks frozen may be waiting for a GPU or for a child of its own.
# It is therefore killed only after this many periods of `frozen_after_s`.
MAX_FROZEN_PERIODS = 12
# An idle worker's own timers use under half of this share of a core.
MIN_CPU_SHARE = 0.01
MIN_MEMORY_CHANGE_BYTES = 2**20

log = logging.getLogger(__name__)


class WatchedWorker(Protocol):
    progress_messages: int
    # The wait for its next stage began at this time on the running clock, if there is such a wait.
    loading_since_ns: int | None

    @property
    def is_awaited(self) -> bool: ...

    @property
    def silence_ns(self) -> int: ...

    def kill(self, reason: str) -> None: ...

    def fail_loading(self, error: str) -> None: ...


class _Sample(NamedTuple):
    progress_messages: int
    cpu_s: float
    memory_bytes: int

    def shows_activity(self, before: "_Sample", elapsed_s: float) -> bool:
        return (
            self.progress_messages > before.progress_messages
            or self.cpu_s - before.cpu_s >= MIN_CPU_SHARE * elapsed_s
            or abs(self.memory_bytes - before.memory_bytes) >= MIN_MEMORY_CHANGE_BYTES
        )


class Watchdog:
    def __init__(
        self, worker: WatchedWorker, pid: int, model: Path, policy: RestartPolicy, clock: Clock
    ) -> None:
        self._worker = worker
        self._pid = pid
        self._model = model
        self._policy = policy
        self._clock = clock
        limits_s = (policy.frozen_after_s, policy.silence_timeout_s, policy.loading_timeout_s)
        self._interval_s = min(filter(None, limits_s)) / CHECKS_PER_LIMIT
        self._last_active: _Sample | None = None
        self._inactive_checks = 0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._interval_s)
            self.check()

    def check(self) -> None:
        with suppress(psutil.Error):  # The process may have just exited.
            self._check_frozen()
        self._check_silent()
        self._check_loading()

    def _check_frozen(self) -> None:
        if not self._worker.is_awaited:
            self._last_active = None
            return
        process = psutil.Process(self._pid)
        cpu_s = sum(process.cpu_times()[:2])
        sample = _Sample(self._worker.progress_messages, cpu_s, process.memory_info().rss)
        self._inactive_checks += 1
        period_s = self._policy.frozen_after_s
        checks_per_period = round(period_s / self._interval_s)
        periods = self._inactive_checks / checks_per_period
        elapsed_s = max(1, periods) * period_s
        if not self._last_active or sample.shows_activity(self._last_active, elapsed_s):
            self._last_active = sample
            self._inactive_checks = 0
        elif periods >= MAX_FROZEN_PERIODS:
            self._worker.kill(f"frozen for {elapsed_s:g} s")
        elif periods.is_integer() and process.status() == psutil.STATUS_STOPPED:
            # A worker that a signal stopped is healthy.
            log.warning("The model's process was suspended while work waited. It is resumed.")
            process.resume()

    def _check_silent(self) -> None:
        timeout_s = self._policy.silence_timeout_s
        if timeout_s and self._worker.silence_ns > timeout_s * NS_PER_S:
            self._worker.kill(f"silent for {timeout_s:g} s")

    def _check_loading(self) -> None:
        timeout_s = self._policy.loading_timeout_s
        since_ns = self._worker.loading_since_ns
        if timeout_s and since_ns is not None and self._clock() - since_ns > timeout_s * NS_PER_S:
            self._worker.fail_loading(f"The engine stopped answering while loading {self._model}.")
