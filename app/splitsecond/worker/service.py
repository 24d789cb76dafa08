"""The worker's threads and life cycle. Commands arrive on stdin, and reports leave on stdout."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import Protocol

from splitsecond.child.parent import Reporter, attached_to_parent
from splitsecond.child.wire import Asleep, Launch, Sleep, Wake, decode_parent_message, read_argument
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.status import Ready
from splitsecond.suspension import running_clock
from splitsecond.worker.builder import Worker
from splitsecond.worker.output.timestamps import on_running_clock
from splitsecond.worker.prompt.preprocess_pool import PreprocessPool, SubmitWork, Work


class WorkerFactory(Protocol):
    """A model whose weights stay in memory while workers are opened and closed around it."""

    def open(self) -> Worker: ...

    def close(self) -> None:
        """Free what the last `open` allocated."""


def serve(load: Callable[[Launch, Reporter, SubmitWork, Clock], WorkerFactory]) -> None:
    with attached_to_parent() as report:
        launch = read_argument(Launch)
        pool = PreprocessPool()
        service = _Service(load(launch, report, pool, running_clock()), report, pool)
        queues = (pool.next_short, pool.next_long, pool.next_unsent)
        consumers = (partial(_consume, next_work) for next_work in queues)
        for work in (service.read_commands, *consumers):
            threading.Thread(target=_exit_on_failure, args=[work], daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: pool(service.end))
        service.run()
    os._exit(0)  # Python's own exit would wait for the thread that reads commands.


class _Service:
    def __init__(self, factory: WorkerFactory, report: Reporter, submit_work: SubmitWork) -> None:
        self._factory = factory
        self._report = report
        self._submit_work = submit_work
        self._worker: Worker | None = factory.open()
        self._woken = threading.Event()
        self._is_over = False

    def run(self) -> None:
        while self._run_worker():
            self._worker = None
            self._factory.close()
            self._report(Asleep())
            self._woken.wait()
            self._woken.clear()
            if not self._is_over:
                self._worker = self._factory.open()

    def read_commands(self) -> None:
        for line in sys.stdin.buffer:
            match decode_parent_message(line):
                case Sleep():
                    self._submit_work(self._stop_loop)  # Earlier commands must be handled first.
                case Wake():
                    self._woken.set()
                case command:
                    assert self._worker, "no command is sent between `Sleep` and the next `Ready`"
                    converted = on_running_clock(command, self._report, running_clock())
                    self._worker.input_processor.handle(*converted)
        self._submit_work(self.end)

    def end(self) -> None:
        self._is_over = True
        self._stop_loop()
        self._woken.set()

    def _run_worker(self) -> bool:
        """Run the decode loop until it stops. Return True if it stopped only to sleep."""
        if self._worker and not self._is_over:
            processor = self._worker.input_processor
            defaults = processor.preprocessor.option_resolver.defaults
            abilities = processor.preprocessor.prompts.adapter.abilities
            self._report(Ready(processor.model, defaults, abilities=abilities))
            self._worker.loop.run()
        return not self._is_over

    def _stop_loop(self) -> None:
        if worker := self._worker:
            worker.loop.queue.close()


def _consume(next_work: Callable[[], Work]) -> None:
    while True:
        work = next_work()
        work()


def _exit_on_failure(work: Callable[[], None]) -> None:
    try:
        work()
    except Exception:
        traceback.print_exc()
        os._exit(1)  # A worker that no longer listens must not look alive.
