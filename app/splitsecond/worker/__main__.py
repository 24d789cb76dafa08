"""The worker's process: commands arrive on stdin, and reports leave on stdout."""

import os
import sys
import threading
import traceback

from pydantic import TypeAdapter

from splitsecond.child.inside import Reporter, attached_to_parent
from splitsecond.child.wire import Decoder, Launch, decode_command
from splitsecond.protocol import Ready, system_clock
from splitsecond.worker.assembly import build
from splitsecond.worker.intake import Intake


def main() -> None:
    with attached_to_parent() as report:
        worker = build(Decoder(TypeAdapter(Launch))(sys.argv[1]), report, system_clock)
        threading.Thread(target=_read_commands, args=[worker.intake, report], daemon=True).start()
        report(Ready(worker.loop.model))
        while True:
            worker.loop.run(worker.waitlist.take())


def _read_commands(intake: Intake, report: Reporter) -> None:
    """A worker that no longer listens must not look alive: the process ends with this thread."""
    try:
        for line in sys.stdin.buffer:
            intake.handle(decode_command(line), report)
    except Exception:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    main()
