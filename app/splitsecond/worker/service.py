"""A worker at work: commands arrive on stdin, and reports leave on stdout."""

import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable

from pydantic import TypeAdapter

from splitsecond.child.inside import Reporter, attached_to_parent
from splitsecond.child.wire import Decoder, Launch, decode_command
from splitsecond.protocol import Clock, Ready, system_clock
from splitsecond.worker.intake import Defer
from splitsecond.worker.wiring import Worker


def serve(build: Callable[[Launch, Reporter, Defer, Clock], Worker]) -> None:
    with attached_to_parent() as report:
        launch = Decoder(TypeAdapter(Launch))(sys.argv[1])
        deferred: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        worker = build(launch, report, deferred.put, system_clock)

        def close(*_signal: object) -> None:
            """In a signal's handler, taking a lock could deadlock. This queue is safe there."""
            deferred.put(worker.loop.waitlist.close)

        def read_commands() -> None:
            for line in sys.stdin.buffer:
                worker.intake.handle(decode_command(line), report)
            close()

        def run_deferred() -> None:
            while True:
                deferred.get()()

        for work in (read_commands, run_deferred):
            threading.Thread(target=_exit_on_failure, args=[work], daemon=True).start()
        signal.signal(signal.SIGTERM, close)
        report(Ready(worker.intake.model, worker.intake.preparation.choices.defaults))
        worker.loop.run()
    os._exit(0)  # Python's own exit would wait for the thread that reads commands


def _exit_on_failure(work: Callable[[], None]) -> None:
    """A worker that no longer listens must not look alive."""
    try:
        work()
    except Exception:
        traceback.print_exc()
        os._exit(1)
