"""Whether a model's weights are mapped from their file, or copied into huge pages.

Each token reads all the weights, so a CPU spends part of every step translating their addresses.
Linux gives huge pages only to a process's own memory, which it cannot drop when memory is short.
"""

import os
from contextlib import suppress
from pathlib import Path

import psutil

MAX_COPIED_BYTES = 4 * 10**9  # copying more would slow each start by seconds
MAX_OF_FREE_MEMORY = 1 / 4

_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def gains_from_copying(model: Path) -> bool:
    with suppress(OSError):
        setting, is_asked = _HUGE_PAGES.read_text(), "hugetlb=1" in os.getenv("GLIBC_TUNABLES", "")
        room = min(MAX_COPIED_BYTES, MAX_OF_FREE_MEMORY * psutil.virtual_memory().available)
        is_given = "[always]" in setting or ("[madvise]" in setting and is_asked)
        is_whole = "-of-0" not in model.name  # else its other parts are of any size
        return is_given and is_whole and model.stat().st_size <= room
    return False
