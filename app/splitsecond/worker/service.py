"""A worker at work: commands arrive on stdin, and reports leave on stdout."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import Protocol

from pydantic import TypeAdapter

from splitsecond.child.parent import Reporter, attached_to_parent
from splitsecond.child.wire import Asleep, Decoder, Launch, Sleep, Wake, decode_parent_message
from splitsecond.protocol.quantities import Clock
from splitsecond.protocol.status import Ready
from splitsecond.suspension import running_clock
from splitsecond.worker.builder import Worker
from splitsecond.worker.output.timestamps import on_running_clock
from splitsecond.worker.prompt.preprocess_pool import PreprocessPool, SubmitWork, Work


class Warm(Protocol):
    """A model whose weights are in memory."""

    def open(self) -> Worker: ...

    def close(self) -> None:
        """Free what the last `open` took."""


def serve(load: Callable[[Launch, Reporter, SubmitWork, Clock], Warm]) -> None:
    with attached_to_parent() as report:
        launch = Decoder(TypeAdapter(Launch))(sys.argv[1])
        submit_work = PreprocessPool()
        service = _Service(load(launch, report, submit_work, running_clock()), report, submit_work)
        takers = (submit_work.next_short, submit_work.next_long, submit_work.next_unsent)
        pool = (partial(_keep_doing, take) for take in takers)
        for work in (service.read_orders, *pool):
            threading.Thread(target=_exit_on_failure, args=[work], daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: submit_work(service.end))
        service.run()
    os._exit(0)  # Python's own exit would wait for the thread that reads commands


class _Service:
    def __init__(self, model: Warm, report: Reporter, submit_work: SubmitWork) -> None:
        self._model, self._report, self._submit_work = model, report, submit_work
        self._worker: Worker | None = model.open()
        self._woken = threading.Event()
        self._is_over = False

    def run(self) -> None:
        while self._work():
            self._worker = None
            self._model.close()
            self._report(Asleep())
            self._woken.wait()
            self._woken.clear()
            if not self._is_over:
                self._worker = self._model.open()

    def read_orders(self) -> None:
        for line in sys.stdin.buffer:
            match decode_parent_message(line):
                case Sleep():
                    self._submit_work(self._stop_loop)  # after the commands that came before it
                case Wake():
                    self._woken.set()
                case command:
                    assert self._worker, "none is sent between a rest and the next `Ready`"
                    converted = on_running_clock(command, self._report, running_clock())
                    self._worker.input_processor.handle(*converted)
        self._submit_work(self.end)

    def end(self) -> None:
        self._is_over = True
        self._stop_loop()
        self._woken.set()

    def _work(self) -> bool:
        """Whether it stopped only to rest."""
        if (worker := self._worker) and not self._is_over:
            self._report(
                Ready(
                    worker.input_processor.model,
                    worker.input_processor.preprocessor.option_resolver.defaults,
                )
            )
            worker.loop.run()
        return not self._is_over

    def _stop_loop(self) -> None:
        if worker := self._worker:
            worker.loop.queue.close()


def _keep_doing(take: Callable[[], Work]) -> None:
    while True:
        take()()


def _exit_on_failure(work: Callable[[], None]) -> None:
    """A worker that no longer listens must not look alive."""
    try:
        work()
    except Exception:
        traceback.print_exc()
        os._exit(1)
