"""The watchdog's limits, and the backoff before a failed worker is restarted."""

from dataclasses import dataclass

MAX_BACKOFF_S = 30


@dataclass(frozen=True)
class RestartPolicy:
    keeps_trying: bool = False  # Even a model that has never started is retried.
    frozen_after_s: float = 10  # This is one period of the watchdog's frozen rule.
    # An active worker may only be slow, which a person can judge. These are for unattended use.
    silence_timeout_s: float | None = None  # This limits the worker's silence on its replies.
    loading_timeout_s: float | None = None  # This limits its silence while it loads and warms up.
    worker: str = "splitsecond.worker"


ATTENDED = RestartPolicy()
UNATTENDED = RestartPolicy(keeps_trying=True, silence_timeout_s=45, loading_timeout_s=180)


def backoff_s_after(failures: int) -> int:
    """Return the backoff in seconds, after that many workers failed with no reply between them."""
    return min(1 << (failures - 2), MAX_BACKOFF_S) if failures > 1 else 0
