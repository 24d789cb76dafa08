"""Questions about a passage that the worker has yet to answer."""

import asyncio
import itertools

from splitsecond.child.outside import Child
from splitsecond.child.wire import Measure, Measured
from splitsecond.errors import PlainError
from splitsecond.protocol import Estimate, Passage


class OpenEstimates:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[Estimate]] = {}

    def ask(self, worker: Child, passage: Passage) -> asyncio.Future[Estimate]:
        number = next(self._numbers)
        self._answers[number] = asyncio.get_running_loop().create_future()
        worker.send(Measure(number, passage))
        return self._answers[number]

    def deliver(self, report: Measured) -> None:
        if not (answer := self._answers.pop(report.number)).cancelled():
            answer.set_result(report.estimate)

    def lose_worker(self) -> None:
        while self._answers:
            if not (answer := self._answers.popitem()[1]).cancelled():
                answer.set_exception(PlainError("The model's process stopped unexpectedly."))
