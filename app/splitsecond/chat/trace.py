"""A reply's trace: all that is needed to check its figures, or to show it again."""

import dataclasses
from typing import Any

from splitsecond.chat.conversation import Turn
from splitsecond.hardware import Hardware
from splitsecond.metrics.figures import figures_of

TRACE_VERSION = 1


def trace_of(turn: Turn, hardware: Hardware) -> dict[str, Any]:
    timeline, started = turn.timeline, turn.timeline.started
    return {
        "version": TRACE_VERSION,
        "id": turn.id,
        "sent_at": turn.sent_at,
        "state": timeline.state,
        "messages": turn.request.messages,
        "text": timeline.text,
        "metrics": figures_of(timeline),
        "settings": started.options if started else turn.request.options,
        "model": started.model if started else None,
        "hardware": hardware,
        "events": [
            dataclasses.replace(event, at_ns=event.at_ns - timeline.t0_ns)
            for event in timeline.events
        ],
    }
