"""The figures that a response carries in every protocol: llama-server's timings, and ours."""

from splitsecond.metrics.figures import figures_of
from splitsecond.timeline.round import Round
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.generation import JsonObject

# llama-server's prompt_ms runs from a request's admission to its first token.
_PROMPT_PHASES = ("cache", "image", "prefill", "shared", "sample")


def figure_fields(timeline: Timeline) -> JsonObject:
    return {"timings": timings_of(timeline.first), "metrics": figures_of(timeline)}


def cached_tokens(round_: Round) -> int | None:
    """Count the prompt's tokens that this request did not have to compute."""
    reused = round_.reused_tokens
    return None if reused is None else reused + (round_.read_ahead_tokens or 0)


def timings_of(round_: Round) -> JsonObject:
    """Return llama-server's `timings` object, plus `forced_n`. An unknown figure is None."""
    phases = round_.phases_ms
    computed = round_.computed_tokens
    prompt_ms = (sum(phases[name] for name in _PROMPT_PHASES) or None) if phases else None
    rate = None if round_.rate_is_approximate else round_.tokens_per_second
    return {
        "cache_n": cached_tokens(round_),
        "prompt_n": computed,
        "prompt_ms": prompt_ms,
        "prompt_per_token_ms": prompt_ms / computed if prompt_ms and computed else None,
        "prompt_per_second": 1000 * computed / prompt_ms if prompt_ms and computed else None,
        "predicted_n": round_.tokens,
        "predicted_ms": round_.decode_ms,
        "predicted_per_token_ms": 1000 / rate if rate else None,
        "predicted_per_second": rate,
        "forced_n": round_.forced_tokens,
    }
