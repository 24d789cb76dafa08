"""The control groups that limit this process, in either of Linux's versions of them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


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
