"""What took the longest: in the wait for the first token, with a remedy, and in the whole reply."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.timeline.round import Round
from splitsecond.timeline.timeline import Timeline

PrefillRemedy = Literal[
    "batching",
    "reuse",
    "same_start",
    "leave_in",
    "same_branch",
    "more_context",
    "avoid_miss",
    "shorter",
    "faster",
]
# This says whether a prompt has earlier turns, and how they changed since the previous request.
# The request log says "missed" of a prompt that was mostly read for a second time.
Past = Literal["none", "same", "new_system", "trimmed", "other_branch", "missed"]

_REMEDY_FOR_CHANGE: dict[Past, PrefillRemedy] = {
    "new_system": "same_start",
    "trimmed": "leave_in",
    "other_branch": "same_branch",
}

SHORT_PROMPT_TOKENS = 64  # A prompt this short is mostly template, which the user cannot cut.


@dataclass(frozen=True)
class Diagnosis:
    phase: str
    share: float
    prefill_remedy: PrefillRemedy | None


def diagnose(round_: Round, past: Past) -> Diagnosis | None:
    """Return the largest phase of a round's wait, or None until the wait is over."""
    phases = round_.phases_ms or {}
    if not (wait_ms := sum(phases.values())):
        return None
    phase = max(phases, key=lambda name: phases[name])
    remedy = _prefill_remedy(round_, past) if phase == "prefill" else None
    return Diagnosis(phase, phases[phase] / wait_ms, remedy)


def _prefill_remedy(round_: Round, past: Past) -> PrefillRemedy:
    started, new_tokens = round_.started, round_.new_tokens or 0
    if started and started.options.prefill == "autoregressive" and new_tokens > 1:
        return "batching"
    if new_tokens < SHORT_PROMPT_TOKENS:
        return "faster"
    if past == "missed":
        return "avoid_miss"
    cache = started.cache if started else None
    if cache and past != "none":
        if cache.outcome == "evicted":
            return "more_context"
        if cache.outcome in ("cold", "shared", "off", "seeded"):
            return "reuse"
        # Blame the user's change only if the cached tokens that it lost could be most of the work.
        if past != "same" and cache.held_tokens - cache.matched_tokens > new_tokens / 2:
            return _REMEDY_FOR_CHANGE[past]
    return "shorter"


class LargestPart(NamedTuple):
    name: str
    share: float
    whole_ms: float


def largest_part(timeline: Timeline, now_ns: int) -> LargestPart | None:
    """Return the longest part so far, across all rounds and tools, or None before any emission."""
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
        for use in round_.uses:
            running_ms = use.running_ms(now_ns) if use.is_running else use.tool_ms
            parts_ms["tools"] += running_ms or 0
            pending_ms = _ms_since(use.asked.at_ns, now_ns) if use.awaits_approval else 0
            parts_ms["approval"] += use.approval_ms or pending_ms
    parts_ms["reasoning"] = timeline.unpaused_reasoning_ms
    parts_ms["decode"] -= parts_ms["reasoning"]
    name = max(parts_ms, key=parts_ms.__getitem__)
    whole_ms = sum(parts_ms.values())
    return LargestPart(name, parts_ms[name] / whole_ms, whole_ms) if whole_ms else None


def _wait_ms(round_: Round, now_ns: int) -> float:
    if round_.is_waiting:
        return _ms_since(round_.t0_ns, now_ns)
    return sum((round_.phases_ms or {}).values())


def _ms_since(start_ns: int, now_ns: int) -> float:
    return max(0, now_ns - start_ns) / NS_PER_MS
