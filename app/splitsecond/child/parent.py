"""A child's connection to its parent. The child sends messages on it, and ends with the parent."""

import os
import select
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from splitsecond.child.sandboxed import exit_with_parent, reserve_stdout
from splitsecond.child.wire import ChildMessage, encode
from splitsecond.errors import PlainError
from splitsecond.protocol.status import Failed

Reporter = Callable[[ChildMessage], None]


@contextmanager
def attached_to_parent() -> Iterator[Reporter]:
    """Yield a function that sends a message without blocking. Send a `PlainError` as `Failed`."""
    exit_with_parent(os.getppid())
    outbox = _Outbox(reserve_stdout())
    try:
        yield outbox.put
    except PlainError as error:
        outbox.put(Failed(str(error)))
    finally:
        outbox.flush()


class _Outbox:
    """A non-blocking writer, whose thread sends only what the pipe had no room for.

    Waking a thread for every message would stall the model's threads.
    """

    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self._pipe = pipe
        self._unsent = bytearray()
        self._changed = threading.Condition(threading.Lock())
        threading.Thread(target=self._drain, daemon=True).start()

    def put(self, message: ChildMessage) -> None:
        line = encode(message)
        with self._changed:
            if not self._unsent:
                line = line[self._write(line) :]
            if line:
                self._unsent += line
                self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unsent)

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent)
            select.select([], [self._pipe], [])
            with self._changed:
                del self._unsent[: self._write(self._unsent)]
                self._changed.notify_all()

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._pipe, data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            os._exit(1)
