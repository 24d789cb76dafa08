"""What every child process does first: tie its life to its parent's, and open a line to it."""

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
    """Gives a way to report that never blocks. A `PlainError` becomes the last report."""
    exit_with_parent(os.getppid())
    outbox = _Outbox(reserve_stdout())
    try:
        yield outbox.put
    except PlainError as error:
        outbox.put(Failed(str(error)))
    finally:
        outbox.flush()


class _Outbox:
    """Writes at once what the pipe has room for: waking a thread for it would stall the model's."""

    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self._pipe = pipe
        self._unsent = bytearray()
        self._changed = threading.Condition(threading.Lock())
        threading.Thread(target=self._keep_draining, daemon=True).start()

    def put(self, report: ChildMessage) -> None:
        line = encode(report)
        with self._changed:
            if self._unsent or (line := line[self._write(line) :]):
                self._unsent += line
                self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unsent)

    def _keep_draining(self) -> None:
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
