"""Detection of a remote server's chunks that were buffered on the way here."""

from splitsecond.protocol.events import Emission
from splitsecond.protocol.quantities import NS_PER_MS

MIN_GAP_NS = NS_PER_MS // 2  # Reads that are closer than this belong to one burst.
MAX_LAST_BURST_SHARE = 0.1
# Buffered text that arrives faster than this may be one block that took several reads.
MIN_BUFFERED_SPAN_NS = 250 * NS_PER_MS


class Arrivals:
    """The first and last bursts of chunks. Bursts between them do not affect the speed."""

    def __init__(self) -> None:
        self.chunks = 0
        self._first_burst_chunks = self._last_burst_chunks = 0
        self._first_ns = self._last_ns = 0

    def add(self, emission: Emission) -> None:
        if not self.chunks:
            self._first_ns = emission.at_ns
        elif emission.at_ns - self._last_ns >= MIN_GAP_NS:
            self._last_burst_chunks = 0
        self._last_ns = emission.at_ns
        self.chunks += emission.chunks
        self._last_burst_chunks += emission.chunks
        if self._last_burst_chunks == self.chunks:
            self._first_burst_chunks = self.chunks

    @property
    def is_buffered(self) -> bool:
        is_end_buffered = self._last_burst_chunks > max(1, MAX_LAST_BURST_SHARE * self.chunks)
        return self._first_burst_chunks > 1 or is_end_buffered

    @property
    def is_one_block(self) -> bool:
        """Return whether the text came at once, so that its arrival times give no speed."""
        is_brief = self._last_ns - self._first_ns < MIN_BUFFERED_SPAN_NS
        return self.is_buffered and (is_brief or self._first_burst_chunks == self.chunks)
