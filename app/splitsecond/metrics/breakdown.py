"""The largest part of a whole reply's time, tools and later rounds included."""

from collections import defaultdict
from typing import NamedTuple

from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.timeline.round import Round
from splitsecond.timeline.timeline import Timeline


class LargestPart(NamedTuple):
    name: str
    share: float
    whole_ms: float


def largest_part(timeline: Timeline, now_ns: int) -> LargestPart | None:
    """Return the part that has taken the longest so far, or None before the first emission."""
    if not timeline.emissions:
        return None
    parts_ms: dict[str, float] = defaultdict(float)
    for round_ in timeline.rounds:
        wait = "first_wait" if round_ is timeline.first else "later_waits"
        parts_ms[wait] += _wait_ms(round_, now_ns)
        set_aside_ms, suspended_ms = round_.set_aside_ms or 0, round_.suspended_ms or 0
        parts_ms["decode"] += round_.output_ms - set_aside_ms - suspended_ms
        parts_ms["set_aside"] += set_aside_ms
        parts_ms["suspended"] += suspended_ms
        if round_.is_set_aside and round_.emissions:
            parts_ms["set_aside"] += _ms_since(round_.last_ns, now_ns)
        if use := round_.use:
            running_ms = use.running_ms(now_ns) if use.is_running else use.tool_ms
            parts_ms["tools"] += running_ms or 0
            pending_ms = _ms_since(use.asked.at_ns, now_ns) if use.awaits_approval else 0
            parts_ms["approval"] += use.approval_ms or pending_ms
    name = max(parts_ms, key=parts_ms.__getitem__)
    whole_ms = sum(parts_ms.values())
    return LargestPart(name, parts_ms[name] / whole_ms, whole_ms) if whole_ms else None


def _wait_ms(round_: Round, now_ns: int) -> float:
    if round_.is_waiting:
        return _ms_since(round_.t0_ns, now_ns)
    return sum((round_.phases_ms or {}).values())


def _ms_since(start_ns: int, now_ns: int) -> float:
    return max(0, now_ns - start_ns) / NS_PER_MS
