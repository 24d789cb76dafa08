"""The queries about tokens and the cache that the worker has yet to answer."""

import asyncio
import itertools

from splitsecond.child.process import Child
from splitsecond.child.wire import Query, QueryBody, QueryReply, QueryResult
from splitsecond.errors import PlainError, RefusalError
from splitsecond.protocol.status import Failed


class PendingQueries:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[QueryResult]] = {}

    def __len__(self) -> int:
        return len(self._answers)

    async def ask(self, worker: Child, body: QueryBody) -> QueryResult:
        number = next(self._numbers)
        self._answers[number] = asyncio.get_running_loop().create_future()
        worker.send(Query(number, body))
        # The query stays pending if the caller is cancelled, as the worker will still answer.
        answer = await asyncio.shield(self._answers[number])
        if isinstance(answer, Failed):
            raise RefusalError(answer.error)
        return answer

    async def all_answered(self) -> None:
        if self._answers:
            await asyncio.wait(list(self._answers.values()))

    def deliver(self, reply: QueryReply) -> None:
        self._answers.pop(reply.number).set_result(reply.result)

    def lose_worker(self, reason: str) -> None:
        while self._answers:
            answer = self._answers.popitem()[1]
            answer.set_exception(PlainError(reason))
