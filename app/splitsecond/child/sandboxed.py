"""The child's side of `sandbox.py`. It imports little, so that a child starts quickly.

A request is a marshalled tuple of processor seconds, megabytes and arguments. The reply is a
marshalled pair: the result and None, or None and the message of a `PlainError`.
"""

import marshal
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from splitsecond.errors import PlainError

OUT_OF_MEMORY_STATUS = 3
# The system's limit only stops an allocation that outruns the parent's checks. It is well above
# the parent's limit, because a library might catch a MemoryError and skip text.
MEMORY_HEADROOM_MB = 1024


def serve(function: Callable[..., object]) -> None:
    """Answer each request on stdin by calling the function within the request's limits."""
    exit_with_parent(int(sys.argv[1]))
    with suppress(EOFError, BrokenPipeError), open(reserve_stdout(), "wb") as replies:
        while True:
            marshal.dump(_call(function, *marshal.load(sys.stdin.buffer)), replies)
            replies.flush()


def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this process once it is an orphan."""

    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def reserve_stdout() -> int:
    """Return a descriptor of the real stdout, and send whatever else is printed to stderr."""
    pipe = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe


def _call(
    function: Callable[..., object], cpu_s: float, memory_mb: int, arguments: tuple[object, ...]
) -> tuple[Any, str | None]:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError):  # The hard limit is lower, or the system takes no limit.
        max_bytes = (memory_mb + MEMORY_HEADROOM_MB) * 2**20
        resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, hard_limit))
    # SIGPROF has no handler, so it ends even native code that holds the GIL.
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
    try:
        return function(*arguments), None
    except PlainError as error:
        return None, str(error)
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
