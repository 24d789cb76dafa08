"""A reply in Chrome's Trace Event Format, which Perfetto opens. Its times are in microseconds."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from splitsecond.chat.turn import Turn
from splitsecond.protocol.events import Encoded, Prefilled, Spent
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.timeline.round import Round

_TRACKS = {"Reply": 1, "Phases": 2, "Tokens": 3}


def chrome_trace_of(turn: Turn) -> dict[str, Any]:
    kind = "Replay" if turn.timeline.replayed else "Reply"
    names = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": f"{kind} {turn.id}"}},
        *(
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": {"name": name}}
            for name, tid in _TRACKS.items()
        ),
    ]
    slices = [piece for round_ in turn.timeline.rounds for piece in _slices(round_)]
    return {"displayTimeUnit": "ms", "traceEvents": names + slices}


def _slices(round_: Round) -> Iterator[dict[str, Any]]:
    emissions, finished = round_.emissions, round_.finished
    if wait_end := emissions[0] if emissions else finished:
        suspended_ms = round_.phases_ms_until(wait_end.at_ns)["suspended"]
        yield _slice("Reply", "wait", round_.t0_ns, wait_end.at_ns, suspended_ms=suspended_ms)
    for event in round_.events:
        match event:
            case Spent(at_ns, phase, took_ns):
                yield _slice("Phases", phase, at_ns - took_ns, at_ns)
            case Encoded(at_ns, took_ns):
                yield _slice("Phases", "image", at_ns - took_ns, at_ns)
            case Prefilled(at_ns, tokens, took_ns):
                start_ns = max(round_.t0_ns, at_ns - took_ns)  # A remote may claim more time.
                yield _slice("Phases", "prefill", start_ns, at_ns, tokens=tokens)
    if not emissions:
        return
    yield _slice("Reply", "decode", emissions[0].at_ns, emissions[-1].at_ns, tokens=round_.tokens)
    for before, emission in pairwise([emissions[0], *emissions]):
        is_suspended = emission.suspended_ns and emission is not before
        cause = "suspended" if is_suspended else emission.cause
        details = {"tokens": emission.tokens, "cause": cause}
        yield _slice("Tokens", emission.text or "call", before.at_ns, emission.at_ns, **details)
    if finished and round_.after_ms:
        yield _slice("Reply", "end_of_turn", emissions[-1].at_ns, finished.at_ns)
    use, call = round_.use, round_.call
    if not (use and call):
        return
    if use.approval_ms is not None:
        end_ns = use.asked.at_ns + round(use.approval_ms * NS_PER_MS)
        yield _slice("Reply", "approval", use.asked.at_ns, end_ns)
    if use.started and use.tool_ms is not None:
        end_ns = use.started.at_ns + round(use.tool_ms * NS_PER_MS)
        yield _slice("Reply", "tool", use.started.at_ns, end_ns, tool=call.name)


def _slice(track: str, name: str, start_ns: int, end_ns: int, **details: object) -> dict[str, Any]:
    # Use whole microseconds, or slices that touch would overlap by a rounding error.
    start, end = start_ns // 1000, end_ns // 1000
    place = {"pid": 1, "tid": _TRACKS[track], "ts": start, "dur": end - start}
    return {"ph": "X", "cat": track.lower(), "name": name, **place, "args": details}
