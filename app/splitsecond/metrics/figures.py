"""Every figure of a reply, under the keys that traces and logs use. Unknown is `None`."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass

from splitsecond.metrics.gaps import Gaps, gaps_of
from splitsecond.metrics.round import Round
from splitsecond.metrics.timeline import Timeline
from splitsecond.protocol import Finish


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
    finish: Finish | None
    after_ms: dict[str, float]
    on_screen_ms: float | None = None
    first_answer_ms: float | None = None
    reasoning_ms: float | None = None


def figures_of(timeline: Timeline) -> Figures:
    """The wait and the prompt are the first round's. What was written is summed over all."""
    after_ms: dict[str, float] = defaultdict(float)
    for round_ in timeline.rounds:
        for work, ms in round_.after_ms.items():
            after_ms[work] += ms
    return dataclasses.replace(
        figures_of_round(timeline.first),
        decode_ms=timeline.decode_ms,
        total_ms=timeline.total_ms,
        tokens=timeline.tokens,
        tokens_per_second=timeline.tokens_per_second,
        gap_ms=gaps_of(timeline.rounds),
        finish=timeline.finished.finish if timeline.finished else None,
        after_ms=dict(after_ms),
        on_screen_ms=timeline.on_screen_ms,
        first_answer_ms=timeline.first_answer_ms,
        reasoning_ms=timeline.reasoning_ms,
    )


def figures_of_round(round_: Round) -> Figures:
    started = round_.started
    return Figures(
        ttft_ms=round_.ttft_ms,
        decode_ms=round_.decode_ms,
        total_ms=round_.total_ms,
        tokens=round_.tokens,
        tokens_per_second=round_.tokens_per_second,
        gap_ms=gaps_of([round_]),
        prompt_tokens=started.reused_tokens + round_.computed_tokens if started else None,
        reused_tokens=started.reused_tokens if started else None,
        read_ahead_tokens=0 if started else None,
        computed_tokens=round_.computed_tokens if started else None,
        prefill_tokens_per_second=round_.prefill_tokens_per_second,
        phases_ms=round_.phases_ms,
        finish=round_.finished.finish if round_.finished else None,
        after_ms=round_.after_ms,
    )
