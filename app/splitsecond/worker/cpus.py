"""The processors that this process may use, and what other programs leave of them."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from splitsecond.protocol import Clock

MOST_THREADS = 16  # beyond this, memory is the limit and waiting for each other only adds cost


def usable_cores() -> int:
    cores = min(psutil.cpu_count(logical=False) or MOST_THREADS, len(our_cpus()), MOST_THREADS)
    # Threads that overdraw a quota are all put to sleep, so a part of a core is left unused.
    return max(1, int(min([cores, *cpu_quotas()])))


def cpu_quotas(root: Path = Path("/")) -> list[float]:
    """In cores, of each control group that we are in or under, in either version."""
    quotas, base = [], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                # A container may see its own group as the top, under the name that the host uses.
                quotas += [
                    _quota(base / controllers / folder) for folder in (group, *group.parents)
                ]
    return [quota for quota in quotas if quota > 0]


def _quota(folder: Path) -> float:
    """Not positive where there is none."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return 0 if quota == "max" else int(quota) / int(period)
    return 0


def spare_cpu_seconds() -> float:
    """CPU time so far that no other program took: what was idle, and what we used."""
    times = psutil.cpu_times(percpu=True)
    ours = [times[cpu] for cpu in our_cpus() if cpu < len(times)]
    return sum(cpu.idle + getattr(cpu, "iowait", 0) for cpu in ours) + time.process_time()


def watch_free_cores(clock: Clock) -> Callable[[], float]:
    """Its result tells how many cores other programs have left free since, on average."""
    started_ns, spare_s = clock(), spare_cpu_seconds()
    return lambda: (spare_cpu_seconds() - spare_s) * 1e9 / max(1, clock() - started_ns)


def our_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
