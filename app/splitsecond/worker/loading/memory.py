"""The memory that this process could still take."""

from contextlib import suppress
from pathlib import Path

import psutil

from splitsecond.worker.tuning.control_groups import folders_of

# A control group's limit, and the line of its statistics that counts what cannot be dropped.
_VERSIONS = (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"))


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
