"""A worker at work: commands arrive on stdin, and reports leave on stdout."""

import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import TypeAdapter

from splitsecond.child.inside import Reporter, attached_to_parent
from splitsecond.child.wire import Decoder, Launch, decode_command
from splitsecond.protocol import Clock, Ready, system_clock
from splitsecond.worker.intake import Defer, Intake
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.waitlist import Waitlist


@dataclass(frozen=True)
class Worker:
    intake: Intake
    waitlist: Waitlist
    loop: DecodeLoop


def serve(build: Callable[[Launch, Reporter, Defer, Clock], Worker]) -> None:
    with attached_to_parent() as report:
        launch = Decoder(TypeAdapter(Launch))(sys.argv[1])
        deferred: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        worker = build(launch, report, deferred.put, system_clock)

        def read_commands() -> None:
            for line in sys.stdin.buffer:
                worker.intake.handle(decode_command(line), report)

        def run_deferred() -> None:
            while True:
                deferred.get()()

        for work in (read_commands, run_deferred):
            threading.Thread(target=_exit_after, args=[work], daemon=True).start()
        report(Ready(worker.loop.model, worker.loop.defaults))
        while True:
            worker.loop.run(worker.waitlist.take())


def _exit_after(work: Callable[[], None]) -> None:
    """A worker that no longer listens must not look alive: the process ends with this thread."""
    try:
        work()
    except Exception:
        traceback.print_exc()
    os._exit(1)
