"""A wall clock that can be set for one program and its children, and not for the machine."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

_SHIM = """
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

extern "C" int clock_gettime(clockid_t clock, timespec *now) noexcept {
    struct stat file;
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && !stat(getenv("CLOCK_SHIFT_FILE"), &file))
        now->tv_sec += file.st_mtime;
    return failed;
}
"""


def shifting_clock(folder: Path) -> tuple[dict[str, str], Callable[[int], None]]:
    """The program's environment, and a function that puts its clock so many seconds ahead."""
    library, shift_file = folder / "clock.so", folder / "shift"
    build = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", str(library)]
    subprocess.run(build, input=_SHIM, text=True, check=True)

    def shift(seconds: int) -> None:
        shift_file.touch()
        os.utime(shift_file, (seconds, seconds))

    return {"LD_PRELOAD": str(library), "CLOCK_SHIFT_FILE": str(shift_file)}, shift
