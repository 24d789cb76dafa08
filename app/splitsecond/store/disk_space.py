"""Space for the history on a full disk.

The KV cache on disk is deleted first, since it can be computed again. A reserve file goes next, but
only for essential writes, such as the end of a reply, a deletion and startup. New messages cannot
use it up.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from splitsecond.private_files import open_private
from splitsecond.protocol.state_files import delete_states, state_folder
from splitsecond.store.failures import DiskFullError

RESERVE_NAME = "reserve"
# The minimum covers the write-ahead log, and the database's growth when that is checkpointed.
MIN_RESERVE_BYTES = 8 * 2**20
MAX_RESERVE_BYTES = 64 * 2**20
RESERVE_STEPS_BYTES = (2**18, 2**21, MAX_RESERVE_BYTES)
MAX_SHARE_OF_DISK = 1 / 4
BLOCK_BYTES = 2**18

T = TypeVar("T")


class DiskSpace:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._reserve = database.with_name(RESERVE_NAME)

    def retry_when_full(self, work: Callable[[], T], *, is_essential: bool) -> T:
        """Do the work. While the disk is full, free some space and try again."""
        steps: list[Callable[[], None]] = [self._drop_cache]
        if is_essential:
            # Free little at a time, because a program that is still filling the disk takes it all.
            steps += (partial(self._shrink_reserve, size) for size in RESERVE_STEPS_BYTES)
        for free_space in steps:
            with suppress(DiskFullError):
                return work()
            with suppress(OSError):
                free_space()
        return work()

    def fill_reserve(self) -> None:
        """Grow the reserve file to its wanted size, or as far as the disk allows."""
        with suppress(OSError), open_private(self._reserve, "ab", buffering=0) as file:
            missing_blocks = (self._wanted_bytes() - file.tell()) // BLOCK_BYTES
            # A file system that compresses would give zeros no space.
            block = os.urandom(BLOCK_BYTES) if missing_blocks > 0 else b""
            for _ in range(missing_blocks):
                file.write(block)

    def _wanted_bytes(self) -> int:
        """Return a size that grows with the history, as a deletion logs every page of its chat."""
        wanted = MIN_RESERVE_BYTES + self._database.stat().st_size
        share = int(MAX_SHARE_OF_DISK * shutil.disk_usage(self._database).total)
        return min(wanted, share, MAX_RESERVE_BYTES)

    def _drop_cache(self) -> None:
        delete_states(state_folder(self._database.parent))

    def _shrink_reserve(self, size: int) -> None:
        os.truncate(self._reserve, max(0, self._reserve.stat().st_size - size))
