"""The queues of three threads that work beside the decode loop, mostly to build prompts.

The first thread takes short work. The second takes long work, such as a huge paste or schema, so
that it delays no ordinary request. The third takes long unsent messages, which nobody waits for.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Protocol

Work = Callable[[], None]

READ_AHEAD = "read-ahead"  # This client's long work goes to the third thread.


class SubmitWork(Protocol):
    def __call__(self, work: Work, /, *, is_long: bool = False, client: str = "") -> None:
        """Short work runs in order. For long work, clients take turns."""


def at_once(work: Work, /, *, is_long: bool = False, client: str = "") -> None:
    work()


class PreprocessPool:
    def __init__(self) -> None:
        # A signal handler submits work, and could deadlock on a lock. `SimpleQueue` is safe there.
        self._short = queue.SimpleQueue[Work]()
        self._unsent = queue.SimpleQueue[Work]()
        self._long: dict[str, deque[Work]] = {}  # The keys are clients, in round-robin order.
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
            client = next(iter(self._long))
            pending = self._long.pop(client)
            work = pending.popleft()
            if pending:
                self._long[client] = pending
            return work
