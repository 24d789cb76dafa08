"""How many requests may be open at once, and who is still taken past that."""

import math
from collections.abc import Collection, Sequence

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Request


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
        if len(others) + len(requests) > self.most + self._headroom(requests[0], others):
            raise QueueFullError(f"The queue is full, with {len(others)} requests. Try again soon.")
        self._admitted.update((request.id, request) for request in requests)

    def begin(self, request: Request) -> None:
        self._admitted.pop(request.id, None)

    def _headroom(self, request: Request, others: Sequence[Request]) -> int:
        """Return how far past the limit a caller may go. Programs leave room for pages."""
        caller = (request.client, request.user)
        if any((other.client, other.user) == caller for other in others):
            return 0
        quarter = math.ceil(self.most / 4)
        return 2 * quarter if request.is_from_page else quarter
