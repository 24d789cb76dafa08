"""Whether events from outside could have happened, and so give figures that mean something."""

from collections.abc import Iterable

from splitsecond.metrics.timeline import Timeline
from splitsecond.metrics.tool_use import ToolUse
from splitsecond.protocol.events import (
    Branched,
    Continued,
    Drafted,
    Emission,
    Encoded,
    Event,
    Finished,
    Forwarded,
    Painted,
    Parked,
    Prefilled,
    Replayed,
    Reported,
    Started,
    ToolAnswered,
    ToolAsked,
    ToolStarted,
)

LONGEST_NS = 2**62


def first_contradiction(events: Iterable[Event]) -> str | None:
    timeline, last_ns = Timeline(), 0
    for number, event in enumerate(events, 1):
        is_paint = isinstance(event, Painted)  # the browser reports it when it likes
        if not (0 if is_paint else last_ns) <= event.at_ns < LONGEST_NS:
            return f"event {number} is out of order in time"
        if not is_paint:
            if not _can_follow(timeline, event):
                return f"event {number}, {event.kind}, cannot follow those before it"
            last_ns = event.at_ns
        timeline.add(event)
    if any(round_.phases_ms and round_.phases_ms["other"] < 0 for round_ in timeline.rounds):
        return "the phases take longer than the wait"
    return None


def _can_follow(timeline: Timeline, event: Event) -> bool:
    round_ = timeline.current
    if round_.use:
        return _can_follow_use(round_.use, event)
    if round_.finished:
        is_called = round_.finished.finish == "tool_calls" and round_.call is not None
        return isinstance(event, Continued) or (is_called and isinstance(event, ToolAsked))
    match event:
        case Continued() | ToolAsked() | ToolStarted() | ToolAnswered():
            return False
        case Branched():
            return not (timeline.emissions or round_.started)
        case Encoded():
            return round_.tiles_left > 0
        case Replayed():
            return not timeline.events and not event.at_ns
        case Forwarded():
            return not round_.forwarded and not round_.started
        case Started():
            is_sized = event.prompt_tokens is not None and event.reused_tokens is not None
            return not round_.started and (is_sized or bool(round_.forwarded)) and _adds_up(event)
        case Reported():
            return round_.forwarded is not None and _adds_up(event)
        case Prefilled():
            return (round_.computed_tokens or 0) + event.tokens <= (round_.new_tokens or 0)
        case Emission():
            return round_.started is not None and event.drafted <= (event.tokens or 0)
        case Drafted():
            return bool(round_.emissions) and event.accepted <= event.tokens
        case Parked():
            after_ns = event.at_ns - round_.emissions[-1].at_ns if round_.emissions else -1
            return event.took_ns <= after_ns
        case Finished(finish="context"):
            return round_.started is not None
    return True


def _can_follow_use(use: ToolUse, event: Event) -> bool:
    match event:
        case _ if use.finished:
            return isinstance(event, Continued)
        case Continued():
            return use.answered is not None
        case ToolStarted():
            return not (use.started or use.answered)
        case ToolAnswered():
            return not use.answered and (event.outcome == "denied") == (use.started is None)
    return isinstance(event, Finished) and event.finish in ("cancelled", "interrupted", "error")


def _adds_up(sizes: Started | Reported) -> bool:
    ahead = sizes.read_ahead_tokens if isinstance(sizes, Started) else 0
    return (sizes.reused_tokens or 0) + ahead <= (sizes.prompt_tokens or 0)
