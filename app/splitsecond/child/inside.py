"""What every child process does first: tie its life to its parent's, and open a line to it."""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from splitsecond.child.wire import Report, encode
from splitsecond.errors import PlainError
from splitsecond.protocol import Failed

Reporter = Callable[[Report], None]


@contextmanager
def attached_to_parent() -> Iterator[Reporter]:
    """Gives a way to report that never blocks. A `PlainError` becomes the last report."""
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()

    # Native code prints too. Keep the real stdout for reports, and send the rest to stderr.
    pipe = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    outbox: queue.SimpleQueue[Report | None] = queue.SimpleQueue()
    writer = threading.Thread(target=_write_reports, args=[outbox, pipe], daemon=True)
    writer.start()
    try:
        yield outbox.put
    except PlainError as error:
        outbox.put(Failed(str(error)))
    finally:
        outbox.put(None)
        writer.join()


def _exit_with_parent(parent: int) -> None:
    # An orphan gets a new parent. Native calls release the GIL, so this runs during them too.
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _write_reports(outbox: queue.SimpleQueue[Report | None], pipe: int) -> None:
    try:
        with open(pipe, "wb") as stream:
            while report := outbox.get():
                stream.write(encode(report))
                if outbox.empty():
                    stream.flush()
    except BrokenPipeError:
        os._exit(1)
