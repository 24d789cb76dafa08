"""A process that ends a program that cannot watch its own parent, such as a browser.

The reaper leads a process group, which the program joins. However the parent ends, the reaper's
stdin closes. It then ends the group and its descendants, and removes the folders in its arguments.
"""

import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

TIMEOUT_S = 5
POLL_S = 0.05


def reap(folders: Iterable[str]) -> None:
    members = []
    descendants = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if process.pid != os.getpid() and os.getpgid(process.pid) == os.getpid():
                members.append(process)
                descendants += process.children(recursive=True)
    _end(members, psutil.Process.terminate)
    _end(members + descendants, psutil.Process.kill)  # A stopped process ignores SIGTERM.
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _end(processes: list[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            send(process)
    deadline_s = time.monotonic() + TIMEOUT_S
    while any(map(_is_alive, processes)) and time.monotonic() < deadline_s:
        time.sleep(POLL_S)


def _is_alive(process: psutil.Process) -> bool:
    """Count a zombie as ended, unlike psutil's wait, because many containers never reap one."""
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    # The system hangs up on an orphaned group if one of its members is stopped.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stdin.read()
    reap(sys.argv[1:])
