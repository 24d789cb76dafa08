"""The gaps between emissions (inter-token latency), and the rule for a stall."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from splitsecond.metrics.intervals import percentile
from splitsecond.protocol.events import Emission
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.timeline.round import Round

STALL_FACTOR = 2
STALL_MARGIN_MS = 10  # On a fast device, nobody notices a gap of twice the median.


@dataclass(frozen=True)
class Gaps:
    p50: float | None = None
    p95: float | None = None
    max: float | None = None

    def is_stall(self, ms: float) -> bool:
        if self.p50 is None:
            return False
        return ms > max(STALL_FACTOR * self.p50, self.p50 + STALL_MARGIN_MS)


def gaps_before(round_: Round) -> list[tuple[Emission, float]]:
    """Return each emission but the first, with the milliseconds since the previous one."""
    return [(b, (b.at_ns - a.at_ns) / NS_PER_MS) for a, b in pairwise(round_.emissions)]


def gaps_of(rounds: Iterable[Round]) -> Gaps:
    gaps = sorted(ms for round_ in rounds for _, ms in gaps_before(round_))
    return Gaps(*(percentile(gaps, percent) for percent in (50, 95, 100)))
