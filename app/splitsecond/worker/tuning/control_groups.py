"""The CPU and memory limits of this process's control groups, in cgroup v1 or v2."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Each version has a file for the limit, and a statistic for the memory that cannot be reclaimed.
_VERSIONS = (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"))


def _folders_of(controller: str, root: Path) -> Iterator[Path]:
    """Yield the folder of this process's group and of each group above it."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                # A container may see its own group as the top, under the name that the host uses.
                for folder in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / folder


def cpu_quotas(root: Path = Path("/")) -> list[float]:
    """Return the quota, in cores, of each group that has one."""
    quotas = map(_quota, _folders_of("cpu", root))
    return [quota for quota in quotas if quota > 0]


def _quota(folder: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return 0 if quota == "max" else int(quota) / int(period)
    return 0


def left_in_groups(root: Path = Path("/")) -> list[int]:
    """Return the bytes left under the memory limit of each group that has one."""
    left = map(_left, _folders_of("memory", root))
    return [room for room in left if room is not None]


def _left(folder: Path) -> int | None:
    for limit, held in _VERSIONS:
        with suppress(OSError, ValueError, KeyError):  # A group with no limit has "max".
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            return max(0, int((folder / limit).read_text()) - int(counts[held]))
    return None
