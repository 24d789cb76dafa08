"""Work beside the decode loop, such as building a prompt, on two threads of its own.

A huge paste or schema takes seconds. It goes to the second, so that no usual request waits for it.
"""

import queue
from collections.abc import Callable
from typing import Protocol

Work = Callable[[], None]


class Defer(Protocol):
    def __call__(self, work: Work, /, *, is_long: bool = False) -> None:
        """It runs after those of its own kind that were deferred before it."""


def at_once(work: Work, /, *, is_long: bool = False) -> None:
    work()


class Lanes:
    def __init__(self) -> None:
        # In a signal's handler, taking a lock could deadlock. These queues are safe there.
        self._lanes = {is_long: queue.SimpleQueue[Work]() for is_long in (False, True)}

    def __call__(self, work: Work, /, *, is_long: bool = False) -> None:
        self._lanes[is_long].put(work)

    def run(self, *, is_long: bool) -> None:
        while True:
            self._lanes[is_long].get()()
