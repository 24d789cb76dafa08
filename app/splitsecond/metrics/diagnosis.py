"""The main cause of a wait, and which remedy the figures point to. The page puts it in words."""

from dataclasses import dataclass
from typing import Literal

from splitsecond.metrics.round import Round

PrefillRemedy = Literal["batching", "reuse", "same_start", "more_context", "shorter", "faster"]

SHORT_PROMPT = 64  # most of one this short is the template's, and not the user's to cut


@dataclass(frozen=True)
class Diagnosis:
    phase: str
    share: float
    prefill_remedy: PrefillRemedy | None


def diagnose(round_: Round, *, has_history: bool) -> Diagnosis | None:
    """Once the wait is over. `has_history` says that the prompt held earlier turns or rounds."""
    phases = round_.phases_ms
    if phases is None or not (wait_ms := sum(phases.values())):
        return None
    phase = max(phases, key=lambda name: phases[name])
    remedy = _prefill_remedy(round_, has_history) if phase == "prefill" else None
    return Diagnosis(phase, phases[phase] / wait_ms, remedy)


def _prefill_remedy(round_: Round, has_history: bool) -> PrefillRemedy:
    started, new_tokens = round_.started, round_.new_tokens or 0
    if started and started.options.prefill == "autoregressive" and new_tokens > 1:
        return "batching"
    if new_tokens < SHORT_PROMPT:
        return "faster"
    if started and (cache := started.cache) and has_history:
        if cache.outcome == "evicted":
            return "more_context"
        if cache.outcome in ("cold", "off"):
            return "reuse"
        # Only if what was lost could have been most of the work.
        if (
            cache.outcome == "diverged"
            and cache.held_tokens - cache.matched_tokens > new_tokens / 2
        ):
            return "same_start"
    return "shorter"
