"""Whether a remote server's chunks arrived as they were made, or were buffered on the way."""

from splitsecond.protocol.events import Emission
from splitsecond.protocol.quantities import NS_PER_MS

MIN_GAP_NS = NS_PER_MS // 2  # reads that are closer than this are parts of one burst
MAX_LAST_BURST_SHARE = 0.1
# Within less time, buffered text may be one block that took several reads to come through.
MIN_BUFFERED_SPAN_NS = 250 * NS_PER_MS


class Arrivals:
    """A speed depends only on the first and the last arrival, so bursts between them do no harm."""

    def __init__(self) -> None:
        self.chunks = 0
        self._first_burst = self._last_burst = 0  # in chunks
        self._first_ns = self._last_ns = 0

    def add(self, emission: Emission) -> None:
        if not self.chunks:
            self._first_ns = emission.at_ns
        elif emission.at_ns - self._last_ns >= MIN_GAP_NS:
            self._last_burst = 0
        self._last_ns = emission.at_ns
        self.chunks += emission.chunks
        self._last_burst += emission.chunks
        if self._last_burst == self.chunks:
            self._first_burst = self.chunks

    @property
    def is_buffered(self) -> bool:
        is_end_held = self._last_burst > max(1, MAX_LAST_BURST_SHARE * self.chunks)
        return self._first_burst > 1 or is_end_held

    @property
    def is_one_block(self) -> bool:
        """Then the times of arrival say nothing about how long the text took to write."""
        is_brief = self._last_ns - self._first_ns < MIN_BUFFERED_SPAN_NS
        return self.is_buffered and (is_brief or self._first_burst == self.chunks)
