"""The gap before each emission, as bars, with what the page needs to link each bar to its text."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from splitsecond.metrics.gaps import Gaps, gaps_before
from splitsecond.metrics.units import duration
from splitsecond.protocol.events import Drafted, Emission
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.timeline.timeline import Timeline

HEIGHT = 100
MIN_SLOTS = 40  # a short reply's bars stay bars
MAX_SPACED = 120  # more than this are too thin to keep apart
STALLS_LISTED = 5
SHARED_STEP = 3  # in lone steps

_CAUSES = {
    "displaced": "while other replies had all the room in the context",
    "sharing": "while the engine also worked on another reply",
    "evicting": "while another chat was parked, or moved out of the cache",
    "fewer_threads": "while a core was left to other programs",
    "starved": "while the system kept the engine off the processor",
}


class Bar(NamedTuple):
    text: str
    ms: float | None  # a round's first emission ends a wait, not a gap
    cause: str | None  # only of a stall
    drafted: str | None = None  # how much of it was, in words


@dataclass(frozen=True)
class GapChart:
    bars: list[Bar]
    slots: int
    usual_path: str
    stall_path: str
    drafted_path: str
    stalls: int
    worst_stalls: list[int]  # indexes of bars


def gap_chart(timeline: Timeline, gaps: Gaps) -> GapChart:
    bars = []
    for round_ in timeline.rounds:
        bars += [Bar(_text_of(first), None, None) for first in round_.emissions[:1]]
        checked = {id(b) for a, b in pairwise(round_.events) if isinstance(a, Drafted)}
        for emission, ms in gaps_before(round_):
            # A step that checks a draft, or serves several replies, is long by design.
            steps = max(emission.drafted + 1, SHARED_STEP if emission.cause == "sharing" else 1)
            is_paused = emission.suspended_ns > 0 or emission.cause == "displaced"
            is_stall = is_paused or gaps.is_stall(ms / steps)
            cause = (
                _cause(emission, bool(round_.forwarded), id(emission) in checked)
                if is_stall
                else None
            )
            drafted = (
                f"{emission.drafted} of {emission.tokens} tokens" if emission.drafted else None
            )
            bars.append(Bar(_text_of(emission), ms, cause, drafted))
    width = 0.7 if len(bars) <= MAX_SPACED else 1
    usual: list[str] = []
    stalled: list[str] = []
    guessed: list[str] = []
    for index, bar in enumerate(bars):
        if bar.ms and gaps.max:
            shape = f"M{index} {HEIGHT}v-{max(1, HEIGHT * bar.ms / gaps.max):.3g}h{width}V{HEIGHT}z"
            (stalled if bar.cause else guessed if bar.drafted else usual).append(shape)
    stalls = sorted(
        (n for n, bar in enumerate(bars) if bar.cause), key=lambda n: -(bars[n].ms or 0)
    )
    slots = max(MIN_SLOTS, len(bars))
    return GapChart(
        bars,
        slots,
        "".join(usual),
        "".join(stalled),
        "".join(guessed),
        len(stalls),
        stalls[:STALLS_LISTED],
    )


def _text_of(emission: Emission) -> str:
    call = emission.call
    return emission.text or (call and (call.name or call.arguments)) or "…"


def _cause(emission: Emission, is_remote: bool, has_checked_draft: bool) -> str:
    if emission.suspended_ns:
        return f"while the process was suspended for {duration(emission.suspended_ns / NS_PER_MS)}"
    if has_checked_draft and emission.cause in (None, "fewer_threads"):
        return "while a draft was checked"
    if emission.cause:
        return _CAUSES[emission.cause]
    if emission.chunks > 1:
        return f"as {emission.chunks} chunks were held at the server or on the way"
    if (emission.tokens or 0) > 1:
        other = "a call's opening" if emission.call else "a possible stop string"
        return f"as {emission.tokens} tokens were held for one character or {other}"
    return "at the server or on the way" if is_remote else "for a cause that the engine did not see"
