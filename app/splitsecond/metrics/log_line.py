"""A round's main figures as the key=value pairs of a log line, which holds no text."""

from splitsecond.metrics.figures import figures_of_round
from splitsecond.timeline.round import Round

_KEYS = (
    *("finish", "ttft_ms", "decode_ms", "tokens", "tokens_per_second"),
    *("reused_tokens", "read_ahead_tokens", "computed_tokens", "prefill_tokens_per_second"),
)
_CAVEATS = ("tokens_are_approximate", "is_buffered", "set_aside_ms", "suspended_ms")


def figure_pairs(round_: Round, **more: object) -> str:
    figures = figures_of_round(round_)
    pairs = {key: getattr(figures, key) for key in _KEYS} | more
    if figures.timed_by == "client":
        pairs |= {"timed_by": "client", "rate_is_approximate": figures.rate_is_approximate}
    caveats = {key: getattr(figures, key) for key in _CAVEATS}
    caveats["phase_suspended_ms"] = (figures.phases_ms or {}).get("suspended")
    pairs |= {key: value for key, value in caveats.items() if value}
    return " ".join(f"{key}={_loggable(value)}" for key, value in pairs.items())


def _loggable(value: object) -> object:
    if value is None:
        return "-"
    if isinstance(value, float):
        return round(value, 1) or f"{value:.1g}"  # A small figure must not appear as 0.
    return value
