"""What all open pages cost together, and what gives way when that is much: all but the text."""

import asyncio
import gc
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

CROWD = 50  # pages that are sent frames. Above this, drawing figures in each would delay text
RECENT_S = 1
REST_PER_WORK = 19
# With 500 pages, a full garbage collection stops all text for 150 ms. In a crowd they are rarer.
_USUAL_GC = gc.get_threshold()
_CROWDED_GC = (*_USUAL_GC[:2], 20 * _USUAL_GC[2])

T = TypeVar("T")


class Throttle:
    def __init__(self) -> None:
        self._framed_s: OrderedDict[object, float] = OrderedDict()  # by page, the latest last
        self._chore = asyncio.Lock()

    @property
    def is_crowded(self) -> bool:
        return len(self._framed_s) > CROWD

    def note_frame(self, page: object) -> None:
        was_crowded = self.is_crowded
        now_s = self._framed_s[page] = time.monotonic()
        self._framed_s.move_to_end(page)
        while next(iter(self._framed_s.values())) < now_s - RECENT_S:
            self._framed_s.popitem(last=False)
        self._pace_collections(was_crowded)

    def forget(self, page: object) -> None:
        was_crowded = self.is_crowded
        self._framed_s.pop(page, None)
        self._pace_collections(was_crowded)

    def _pace_collections(self, was_crowded: bool) -> None:
        if self.is_crowded != was_crowded:
            gc.set_threshold(*(_CROWDED_GC if self.is_crowded else _USUAL_GC))

    async def in_turn(self, draw: Callable[[], T]) -> T:
        """For what every page redraws at once. Together, they get a twentieth of the time."""
        await self._chore.acquire()
        started_s = time.thread_time()
        try:
            return draw()
        finally:
            rest_s = REST_PER_WORK * (time.thread_time() - started_s)
            asyncio.get_running_loop().call_later(rest_s, self._chore.release)
