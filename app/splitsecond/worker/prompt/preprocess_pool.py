"""Work beside the decode loop, such as building a prompt, on three threads of its own.

A huge paste or schema takes seconds. It goes to the second, so that no usual request waits for it.
A long unsent message goes to the third, since nobody waits for it, and so no request should.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Protocol

Work = Callable[[], None]

READ_AHEAD = "read-ahead"  # the client whose long work has a thread of its own


class SubmitWork(Protocol):
    def __call__(self, work: Work, /, *, is_long: bool = False, client: str = "") -> None:
        """Short work runs in order. For long work, clients take turns."""


def at_once(work: Work, /, *, is_long: bool = False, client: str = "") -> None:
    work()


class PreprocessPool:
    def __init__(self) -> None:
        # In a signal's handler, taking a lock could deadlock. This queue is safe there.
        self._short = queue.SimpleQueue[Work]()
        self._unsent = queue.SimpleQueue[Work]()
        self._long: dict[str, deque[Work]] = {}  # by client, the next first
        self._has_long = threading.Condition()

    def __call__(self, work: Work, /, *, is_long: bool = False, client: str = "") -> None:
        if not is_long:
            self._short.put(work)
        elif client == READ_AHEAD:
            self._unsent.put(work)
        else:
            with self._has_long:
                self._long.setdefault(client, deque()).append(work)
                self._has_long.notify()

    def next_unsent(self) -> Work:
        return self._unsent.get()

    def next_short(self) -> Work:
        return self._short.get()

    def next_long(self) -> Work:
        with self._has_long:
            self._has_long.wait_for(lambda: self._long)
            works = self._long.pop(client := next(iter(self._long)))
            work = works.popleft()
            if works:
                self._long[client] = works
            return work
