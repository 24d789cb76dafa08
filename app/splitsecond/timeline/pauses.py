"""What the gaps between a round's emissions show: pauses, and a remote server's buffering."""

from dataclasses import dataclass

from splitsecond.protocol.events import Emission, SetAside
from splitsecond.protocol.quantities import NS_PER_MS

MIN_GAP_NS = NS_PER_MS // 2  # Reads that are closer than this belong to one burst.
MAX_LAST_BURST_SHARE = 0.1
# Buffered text that arrives faster than this may be one block that took several reads.
MIN_BUFFERED_SPAN_NS = 250 * NS_PER_MS


@dataclass
class Pauses:
    """The decoding time in which a round was preempted, suspended or shared a step."""

    set_aside_ns: int = 0
    suspended_ns: int = 0
    shared_ns: int = 0  # In these gaps the engine also worked on other replies.
    # These count each gap that held a pause in full, and the tokens that ended it.
    paused_gaps_ns: int = 0
    paused_tokens: int = 0

    @property
    def paused_ns(self) -> int:
        return self.set_aside_ns + self.suspended_ns

    def add_gap(self, before: Emission, emission: Emission, set_aside: SetAside | None) -> None:
        gap_ns = emission.at_ns - before.at_ns
        self.suspended_ns += emission.suspended_ns
        if set_aside:
            self.set_aside_ns += max(0, emission.at_ns - set_aside.at_ns - emission.suspended_ns)
        if set_aside or emission.suspended_ns:
            self.paused_gaps_ns += gap_ns
            self.paused_tokens += emission.tokens or emission.chunks
        elif emission.cause == "sharing":
            self.shared_ns += gap_ns


class Arrivals:
    """The first and last bursts of remote chunks. Bursts between them do not affect the speed."""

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
