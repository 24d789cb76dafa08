"""The line that the server logs for a reply. It has the main figures, and none of the text."""

from splitsecond.chat.turn import Turn
from splitsecond.metrics.figures import figures_of_round

_KEYS = (
    *("finish", "ttft_ms", "decode_ms", "tokens", "tokens_per_second"),
    *("reused_tokens", "read_ahead_tokens", "computed_tokens", "prefill_tokens_per_second"),
)
_CAVEATS = ("tokens_are_approximate", "is_buffered", "set_aside_ms", "suspended_ms")


def log_line(turn: Turn, *, is_refused: bool) -> str:
    if is_refused:
        return f"reply {turn.id} refused"
    figures = figures_of_round(turn.timeline.current)
    pairs = (f"{key}={_loggable(getattr(figures, key))}" for key in _KEYS)
    kind = "replay" if turn.timeline.replayed else "reply"
    line = f"{kind} {turn.id} {turn.timeline.state} {' '.join(pairs)}"
    if uses := turn.timeline.uses:  # The figures are then the last round's.
        line += f" tool_calls={len(uses)} tools_ms={_loggable(turn.timeline.tools_ms)}"
    if figures.timed_by == "client":
        line += f" timed_by=client rate_is_approximate={figures.rate_is_approximate}"
    caveats = {key: getattr(figures, key) for key in _CAVEATS}
    caveats["phase_suspended_ms"] = (figures.phases_ms or {}).get("suspended")
    return line + "".join(f" {key}={_loggable(value)}" for key, value in caveats.items() if value)


def _loggable(value: object) -> object:
    if value is None:
        return "-"
    if isinstance(value, float):
        return round(value, 1) or f"{value:.1g}"  # A small figure must not appear as 0.
    return value
