"""Checks that imported events could really have happened, so that their figures make sense."""

import dataclasses
from collections.abc import Iterable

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
    Queued,
    Replayed,
    Reported,
    Spent,
    Started,
    ToolAnswered,
    ToolAsked,
    ToolStarted,
)
from splitsecond.protocol.model import Hardware, Model, RemoteModel
from splitsecond.timeline.round import Round
from splitsecond.timeline.timeline import Timeline
from splitsecond.timeline.tool_use import ToolUse

MAX_NS = 2**62
MAX_TOKENS = 2**40  # The limit is for one event, so that sums fit in JSON's integers.


def first_contradiction(events: Iterable[Event]) -> str | None:
    timeline = Timeline()
    last_ns = 0
    for number, event in enumerate(events, 1):
        is_paint = isinstance(event, Painted)  # A browser may report at any time.
        if not (0 if is_paint else last_ns) <= event.at_ns < MAX_NS:
            return f"event {number} is out of order in time"
        if not is_paint:
            if not _can_follow(timeline, event):
                return f"event {number}, {event.kind}, cannot follow those before it"
            last_ns = event.at_ns
        if not _is_in_range(event):
            return f"event {number}, {event.kind}, has a number that is out of range"
        timeline.add(event)
        # A replay shows the figures of every instant, so check them after each event.
        if impossible := _impossible_figure(timeline.current, event):
            return impossible
    return None


def has_negative_size(described: Model | Hardware) -> bool:
    return any(isinstance(value, int) and value < 0 for value in dataclasses.astuple(described))


def _is_in_range(event: Event) -> bool:
    match event:
        case Emission():
            return max(event.tokens or 0, event.chunks) < MAX_TOKENS
        case Drafted() | Reported():
            return (event.tokens or 0) < MAX_TOKENS
        case Queued():
            return event.place is None or event.place > 0
        case Started():
            return not has_negative_size(event.model)
        case Replayed():
            return not any(map(has_negative_size, filter(None, (event.model, event.hardware))))
    return True


def _impossible_figure(round_: Round, event: Event) -> str | None:
    match event:
        case Spent() | Prefilled() | Encoded():
            phases_ms = round_.phases_ms or round_.phases_ms_until(event.at_ns)
            return "the phases take longer than the wait" if phases_ms["other"] < 0 else None
        case Emission() | Finished() if event.suspended_ns and not _suspension_fits(round_, event):
            return "a suspension is longer than the time that holds it"
        case Reported() if (round_.new_tokens or 0) < 0:
            return "the prompt is smaller than its parts"
        case Reported() if round_.emissions and round_.tokens is not None:
            min_tokens = round_.first_tokens + (1 if len(round_.emissions) > 1 else 0)
            if round_.tokens < min_tokens:
                return "the text has more tokens than were counted"
    return None


def _suspension_fits(round_: Round, event: Emission | Finished) -> bool:
    """Return whether the suspension that an event reports fits in the time before that event."""
    earlier = [emission for emission in round_.emissions[-2:] if emission is not event]
    if not earlier:
        return round_.phases_ms_until(event.at_ns)["other"] >= 0
    parking_ns = round_.parked.took_ns if round_.parked else 0
    return event.suspended_ns + parking_ns <= event.at_ns - earlier[-1].at_ns


def _can_follow(timeline: Timeline, event: Event) -> bool:
    round_ = timeline.current
    if round_.use:
        return _can_follow_use(round_.use, event)
    if round_.finished:
        ended_in_call = round_.finished.finish == "tool_calls" and round_.call is not None
        return isinstance(event, Continued) or (ended_in_call and isinstance(event, ToolAsked))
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
            has_sizes = event.prompt_tokens is not None and event.reused_tokens is not None
            is_local = has_sizes and not isinstance(event.model, RemoteModel)
            may_start = not round_.started and (is_local or bool(round_.forwarded))
            return may_start and _parts_fit_prompt(event)
        case Reported():
            return bool(round_.forwarded and round_.started) and _parts_fit_prompt(event)
        case Prefilled():
            return (round_.computed_tokens or 0) + event.tokens <= (round_.new_tokens or 0)
        case Emission():
            is_decoding = round_.started is not None and not (round_.parked or round_.reported)
            return is_decoding and event.drafted <= (event.tokens or 0)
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


def _parts_fit_prompt(sizes: Started | Reported) -> bool:
    ahead = sizes.read_ahead_tokens if isinstance(sizes, Started) else 0
    return (sizes.reused_tokens or 0) + ahead <= (sizes.prompt_tokens or 0)
