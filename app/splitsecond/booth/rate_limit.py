"""How often each device has asked. By address, so that starting over resets nothing."""

import math
from collections import deque

from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_S

MINUTE_NS = 60 * NS_PER_S


class RateLimit:
    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._asked: deque[tuple[int, str]] = deque()

    def admit(self, address: str, now_ns: int) -> None:
        while self._asked and self._asked[0][0] <= now_ns - MINUTE_NS:
            self._asked.popleft()
        own = [at_ns for at_ns, asker in self._asked if asker == address]
        if len(own) >= self._per_minute:
            wait_s = math.ceil((own[0] + MINUTE_NS - now_ns) / NS_PER_S)
            raise PlainError(f"That is a lot of questions. Try again in {wait_s} s.")
        self._asked.append((now_ns, address))
