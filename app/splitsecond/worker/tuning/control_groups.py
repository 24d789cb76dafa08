"""The control groups that limit this process, in either of Linux's versions of them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# A control group's limit, and the line of its statistics that counts what cannot be dropped.
_VERSIONS = (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"))


def folders_of(controller: str, root: Path) -> Iterator[Path]:
    """Of each group that we are in or under."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                # A container may see its own group as the top, under the name that the host uses.
                for folder in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / folder


def available_bytes() -> int:
    """In a container, the system still tells of the whole machine."""
    return min([psutil.virtual_memory().available, *left_in_groups()])


def left_in_groups(root: Path = Path("/")) -> list[int]:
    """Of the limit of each control group that we are in or under."""
    left = map(_left, folders_of("memory", root))
    return [room for room in left if room is not None]


def _left(folder: Path) -> int | None:
    for limit, held in _VERSIONS:
        with suppress(OSError, ValueError, KeyError):  # no limit is spelt "max"
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            return max(0, int((folder / limit).read_text()) - int(counts[held]))
    return None
