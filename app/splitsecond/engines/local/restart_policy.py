"""How much patience an engine has with its worker, and how soon it starts another."""

from dataclasses import dataclass

MAX_PAUSE_S = 30


@dataclass(frozen=True)
class RestartPolicy:
    keeps_trying: bool = False  # also with a model that has never started
    frozen_after_s: float = 10  # without a sign of life, while something waits for the worker
    # One that is alive may only be slow, and a person can judge that. These are for when none is.
    timeout_s: float | None = None  # with its silence on its replies
    loading_timeout_s: float | None = None  # the same while it loads and warms up
    worker: str = "splitsecond.worker"


ATTENDED = RestartPolicy()
UNATTENDED = RestartPolicy(keeps_trying=True, timeout_s=45, loading_timeout_s=180)


def pause_after(failures: int) -> int:
    """In seconds, after so many workers in a row have failed with no reply between them."""
    return min(1 << failures - 2, MAX_PAUSE_S) if failures > 1 else 0
