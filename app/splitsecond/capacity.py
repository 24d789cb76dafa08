"""How many requests may be open at once, and who is still taken past that."""

import math
from collections.abc import Collection, Sequence

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Request

# Spare room for one with nothing open, in eighths. A program can name any number of users.
FOR_USER, FOR_PROGRAM, FOR_PAGE = 1, 2, 4


class QueueFullError(PlainError):
    pass


class Capacity:
    def __init__(self, most: int, under_way: Collection[Request]) -> None:
        """`under_way` is a live view of what the engine has."""
        self.most = most
        self._under_way = under_way
        self._admitted: dict[str, Request] = {}  # on their way to the engine

    def admit(self, requests: Sequence[Request]) -> None:
        """One client's, all or none. Their room is then kept for them, and each must begin."""
        others = [*self._under_way, *self._admitted.values()]
        spare = math.ceil(self.most / 8) * _spare_eighths(requests[0], others)
        if len(others) + len(requests) > self.most + spare:
            raise QueueFullError(f"The queue is full, with {len(others)} requests. Try again soon.")
        self._admitted.update((request.id, request) for request in requests)

    def begin(self, request: Request) -> None:
        self._admitted.pop(request.id, None)


def _spare_eighths(request: Request, others: Sequence[Request]) -> int:
    if users := {other.user for other in others if other.client == request.client}:
        return 0 if request.user in users else FOR_USER
    return FOR_PAGE if request.is_drawn else FOR_PROGRAM
