"""Limits on a child of the worker, for work that nothing can interrupt from within."""

import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def allowing(seconds: float, memory_bytes: int) -> Iterator[None]:
    """The seconds are the processor's, so a busy machine refuses nothing."""
    usual = resource.getrlimit(resource.RLIMIT_AS)
    with suppress(ValueError):  # a lower limit is already set, or the system takes none
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, usual[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, usual)
