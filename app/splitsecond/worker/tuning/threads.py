"""How many threads each step gets.

The engine's threads spin while they wait for each other, so one that loses its core stalls them
all. By default we use the cores that other programs, such as the browser, leave free.
"""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from splitsecond.protocol.quantities import Clock

LOOK_EVERY_S = 0.25  # the system counts idle time in ticks of 10 ms
LOOKS_TO_YIELD = 4  # fewer busy ones are only a burst, such as the page drawing a new turn
NEW_TURN_NS = 60_000_000  # what a page takes to draw one, with its first text


class ThreadCounts(NamedTuple):
    """Also the policy that never yields."""

    decode: int
    prefill: int

    @property
    def usual(self) -> "ThreadCounts":
        return self

    def for_step(self, tokens: int) -> int:
        return self.decode if tokens == 1 else self.prefill

    def make_way(self) -> None:
        pass


class ThreadPolicy(Protocol):
    @property
    def usual(self) -> ThreadCounts:
        """On a machine that is otherwise idle."""

    def for_step(self, tokens: int) -> int: ...

    def make_way(self) -> None:
        """A page is about to draw a new turn, and has no core of its own for that."""


class YieldingThreads:
    def __init__(
        self,
        usual: ThreadCounts,
        decode_worth: float,
        spare_seconds: Callable[[], float],
        clock: Clock,
    ) -> None:
        """`decode_worth` is the share of decoding speed that the last thread adds."""
        self.usual = usual
        self._decode_worth = decode_worth
        self._spare_seconds = spare_seconds
        self._clock = clock
        self._looked_ns, self._spare_s = clock(), spare_seconds()
        self._free_cores = (float(max(usual)),) * LOOKS_TO_YIELD
        self._counts = usual
        self._way_until_ns = 0

    def for_step(self, tokens: int) -> int:
        if tokens == 1 and self._clock() < self._way_until_ns:
            return max(1, min(self._counts.decode, max(self.usual) - 1))
        return self._counts.for_step(tokens)

    def make_way(self) -> None:
        self._way_until_ns = self._clock() + NEW_TURN_NS

    def look(self) -> None:
        now, spare_s = self._clock(), self._spare_seconds()
        free = (spare_s - self._spare_s) / ((now - self._looked_ns) / 1e9)
        self._free_cores = (*self._free_cores[1:], free)
        self._looked_ns, self._spare_s = now, spare_s
        # Another program that takes a tenth of a core from us stalls every thread for that tenth.
        decode, prefill = self.usual
        self._counts = ThreadCounts(
            max(1, min(decode, int(max(self._free_cores) + self._decode_worth))),
            max(1, min(prefill, int(max(self._free_cores) + 1 / prefill))),
        )

    def keep_looking(self) -> None:
        """Also between replies, so that the first step of the next one has fresh news."""
        while True:
            time.sleep(LOOK_EVERY_S)
            self.look()
