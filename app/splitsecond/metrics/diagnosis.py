"""The main cause of the time to first token, and its remedy. The page puts them in words."""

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
# This says whether a prompt has earlier turns, and how they changed since the previous request.
Past = Literal["none", "same", "new_system", "trimmed", "other_branch"]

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
