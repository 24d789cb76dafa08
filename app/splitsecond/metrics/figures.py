"""Every figure of a reply, under the keys that traces and logs use. Unknown is `None`."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

from splitsecond.metrics.timeline import NS_PER_MS, Timeline
from splitsecond.protocol import Finish


@dataclass(frozen=True)
class Gaps:
    p50: float | None = None
    p95: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Figures:
    ttft_ms: float | None
    decode_ms: float | None
    total_ms: float | None
    tokens: int
    tokens_per_second: float | None
    gap_ms: Gaps
    prompt_tokens: int | None
    reused_tokens: int | None
    read_ahead_tokens: int | None
    computed_tokens: int | None
    prefill_tokens_per_second: float | None
    phases_ms: dict[str, float] | None
    on_screen_ms: float | None
    finish: Finish | None
    first_answer_ms: float | None = None  # reasoning is not told apart from the answer
    after_ms: dict[str, float] = field(default_factory=dict)  # no work follows an answer


def figures_of(timeline: Timeline) -> Figures:
    started = timeline.started
    return Figures(
        ttft_ms=timeline.ttft_ms,
        decode_ms=timeline.decode_ms,
        total_ms=timeline.total_ms,
        tokens=timeline.tokens,
        tokens_per_second=timeline.tokens_per_second,
        gap_ms=_gaps(timeline),
        prompt_tokens=started.reused_tokens + timeline.computed_tokens if started else None,
        reused_tokens=started.reused_tokens if started else None,
        read_ahead_tokens=0 if started else None,
        computed_tokens=timeline.computed_tokens if started else None,
        prefill_tokens_per_second=timeline.prefill_tokens_per_second,
        phases_ms=timeline.phases_ms,
        on_screen_ms=timeline.on_screen_ms,
        finish=timeline.finished.finish if timeline.finished else None,
    )


def _gaps(timeline: Timeline) -> Gaps:
    """By nearest rank, so that each is a gap that really happened."""
    gaps = sorted((b.at_ns - a.at_ns) / NS_PER_MS for a, b in pairwise(timeline.emissions))
    if not gaps:
        return Gaps()
    return Gaps(*(gaps[math.ceil(percent * len(gaps) / 100) - 1] for percent in (50, 95, 100)))
