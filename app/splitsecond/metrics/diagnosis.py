"""The main cause of a wait, and which remedy the figures point to. The page puts it in words."""

from dataclasses import dataclass
from typing import Literal

from splitsecond.timeline.round import Round

PrefillRemedy = Literal[
    "batching",
    "reuse",
    "same_start",
    "leave_in",
    "same_branch",
    "more_context",
    "shorter",
    "faster",
]
# What a prompt has before its own message: nothing, or earlier turns. Since the request before
# it, those may have got another system prompt, have lost their oldest, or be another branch's.
Past = Literal["none", "same", "new_system", "trimmed", "other_branch"]

_UNDOING: dict[Past, PrefillRemedy] = {
    "new_system": "same_start",
    "trimmed": "leave_in",
    "other_branch": "same_branch",
}

SHORT_PROMPT = 64  # most of one this short is the template's, and not the user's to cut


@dataclass(frozen=True)
class Diagnosis:
    phase: str
    share: float
    prefill_remedy: PrefillRemedy | None


def diagnose(round_: Round, past: Past) -> Diagnosis | None:
    """Once the wait is over."""
    phases = round_.phases_ms
    if phases is None or not (wait_ms := sum(phases.values())):
        return None
    phase = max(phases, key=lambda name: phases[name])
    remedy = _prefill_remedy(round_, past) if phase == "prefill" else None
    return Diagnosis(phase, phases[phase] / wait_ms, remedy)


def _prefill_remedy(round_: Round, past: Past) -> PrefillRemedy:
    started, new_tokens = round_.started, round_.new_tokens or 0
    if started and started.options.prefill == "autoregressive" and new_tokens > 1:
        return "batching"
    if new_tokens < SHORT_PROMPT:
        return "faster"
    if started and (cache := started.cache) and past != "none":
        if cache.outcome == "evicted":
            return "more_context"
        if cache.outcome in ("cold", "shared", "off", "seeded"):
            return "reuse"
        # Only if the user changed something, and what that lost could be most of the work.
        if past != "same" and cache.held_tokens - cache.matched_tokens > new_tokens / 2:
            return _UNDOING[past]
    return "shorter"
