"""A reply's trace: all that is needed to check its figures, or to show it again."""

from typing import Any

from splitsecond.chat.turn import Turn
from splitsecond.metrics.diagnosis import Past
from splitsecond.metrics.figures import figures_of, figures_of_round
from splitsecond.recordings.reader import TRACE_VERSION


def trace_of(turn: Turn, past: Past) -> dict[str, Any]:
    question, timeline = turn.question, turn.timeline
    prompts = turn.prompt_texts()
    started = timeline.first.started
    return {
        "version": TRACE_VERSION,
        "id": turn.id,
        "sent_at": question.sent_at,
        "state": timeline.state,
        "message": question.message,
        "attachments": question.attachments,
        "left_out": turn.left_out,
        "past": past,
        "messages": turn.messages(question.left_out),
        "text": timeline.text,
        "metrics": figures_of(timeline),
        "rounds": [
            {"metrics": figures_of_round(round_), "prompt": prompts.get(index)}
            for index, round_ in enumerate(timeline.rounds)
        ],
        "settings": started.options if started else question.setup.options,
        "model": started.model if started else None,
        "hardware": turn.hardware,
        "events": timeline.events,
    }
