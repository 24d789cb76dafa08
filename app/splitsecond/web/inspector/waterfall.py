"""A round's phases, one under the other, with figures that add up as they are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

from splitsecond.timeline.round import Round
from splitsecond.timeline.tool_use import ToolUse

# As they happen. A phase that comes in several pieces is drawn as one.
_ORDER = (
    *("save", "load", "transit", "template", "tokenize", "constraint", "queue", "cache"),
    *("remote", "image", "prefill", "shared", "sample", "suspended", "other"),
)


@dataclass(frozen=True)
class Step:
    phase: str
    ms: float  # rounded for showing, but not to 0
    start_percent: float
    width_percent: float


@dataclass(frozen=True)
class Waterfall:
    steps: list[Step]
    total_ms: float


def waterfall(round_: Round, now_ns: int) -> Waterfall:
    """While the wait lasts, what has not been booked yet is the step "ongoing"."""
    if not (phases := round_.phases_ms):
        phases = round_.phases_ms_until(max(now_ns if round_.is_waiting else 0, round_.last_ns))
    parts = {name: phases[name] for name in _ORDER if phases[name]}
    if round_.is_waiting:
        parts["ongoing"] = parts.pop("other", 0)
    if round_.decode_ms is not None:
        parts["decode"] = round_.decode_ms
    elif round_.output_ms:
        parts["arriving"] = round_.output_ms
    return _laid_out(parts)


def tool_steps(use: ToolUse, round_ms: float, now_ns: int) -> list[Step]:
    """They follow a round, and are no part of it. They are drawn to its scale, if they fit."""
    running_ms = use.running_ms(now_ns) if use.is_running else use.tool_ms
    parts = {"approval": use.approval_ms, "running": running_ms}
    return _laid_out({name: ms for name, ms in parts.items() if ms is not None}, round_ms).steps


def _laid_out(parts: dict[str, float], least_span_ms: float = 0) -> Waterfall:
    total_ms = sum(parts.values())
    span_ms = max(total_ms, least_span_ms)
    steps, start = [], 0.0
    for (name, ms), tenths in zip(parts.items(), _tenths(list(parts.values())), strict=True):
        width = 100 * ms / span_ms if span_ms else 0
        steps.append(Step(name, tenths / 10 or min(ms, 0.01), round(start, 2), round(width, 2)))
        start += width
    return Waterfall(steps, round(10 * total_ms) / 10)


def _tenths(parts_ms: Sequence[float]) -> list[int]:
    """Each is rounded up or down, by largest remainder, so that the sum is the rounded sum."""
    tenths = [int(10 * ms // 1) for ms in parts_ms]
    by_remainder = sorted(range(len(tenths)), key=lambda n: tenths[n] - 10 * parts_ms[n])
    for index in by_remainder[: round(10 * sum(parts_ms)) - sum(tenths)]:
        tenths[index] += 1
    return tenths
