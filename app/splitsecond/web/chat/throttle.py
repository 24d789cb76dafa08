"""The limit on what all open pages cost together. Under load, all but the text slows down."""

import asyncio
import gc
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

# If more pages than this receive frames, drawing figures in each would delay the text.
CROWD = 50
RECENT_S = 1
PAUSE_PER_WORK = 19
# With 500 pages, a full garbage collection stops all text for 150 ms. In a crowd they are rarer.
_USUAL_GC = gc.get_threshold()
_CROWDED_GC = (*_USUAL_GC[:2], 20 * _USUAL_GC[2])

T = TypeVar("T")


class Throttle:
    def __init__(self) -> None:
        self._last_frame_s: OrderedDict[object, float] = OrderedDict()  # The latest page is last.
        self._redraw_lock = asyncio.Lock()

    @property
    def is_crowded(self) -> bool:
        return len(self._last_frame_s) > CROWD

    def note_frame(self, page: object) -> None:
        was_crowded = self.is_crowded
        now_s = self._last_frame_s[page] = time.monotonic()
        self._last_frame_s.move_to_end(page)
        while next(iter(self._last_frame_s.values())) < now_s - RECENT_S:
            self._last_frame_s.popitem(last=False)
        self._pace_collections(was_crowded)

    def forget(self, page: object) -> None:
        was_crowded = self.is_crowded
        self._last_frame_s.pop(page, None)
        self._pace_collections(was_crowded)

    def _pace_collections(self, was_crowded: bool) -> None:
        if self.is_crowded != was_crowded:
            gc.set_threshold(*(_CROWDED_GC if self.is_crowded else _USUAL_GC))

    async def rate_limited(self, draw: Callable[[], T]) -> T:
        """Run a redraw that every page needs at once. Together they get 5% of the time."""
        await self._redraw_lock.acquire()
        started_s = time.thread_time()
        try:
            return draw()
        finally:
            pause_s = PAUSE_PER_WORK * (time.thread_time() - started_s)
            asyncio.get_running_loop().call_later(pause_s, self._redraw_lock.release)
