"""A scene as HTML. Replies are short here, so each frame is drawn whole."""

import re

from markupsafe import Markup

from splitsecond.booth.demo import DemoFrame, Lane
from splitsecond.metrics import pace
from splitsecond.metrics.gaps import gaps_of
from splitsecond.protocol.status import Status
from splitsecond.web.chat.text_view import TextView
from splitsecond.web.inspector.gap_chart import gap_chart
from splitsecond.web.templating import Templates

# A model's own "<" is escaped by now, so these are the parser's.
_LINK_TAG = re.compile(r"</?a\b[^>]*>")


def scene_parts(
    templates: Templates, scene: DemoFrame, status: Status, *, is_public: bool = False
) -> dict[str, Markup]:
    """By element id. A public screen is given no words but prepared ones."""
    has_words = scene.is_prepared or not is_public
    lanes = [_lane(lane, has_words=has_words) for lane in scene.lanes]
    timelines = [lane.turn.timeline for lane in scene.lanes]
    replays = list(dict.fromkeys((r.model, r.hardware) for t in timelines if (r := t.replayed)))
    cold = scene.first_time
    screen = templates.render(
        "booth/screen",
        lanes=lanes,
        is_race=scene.is_race,
        is_public=is_public,
        waits=cold and pace.waits_with_and_without_cache(timelines[0], cold),
        gain=pace.batching_gain(*timelines),
    )
    origins = [{"model": model, "hardware": hardware} for model, hardware in replays]
    return {
        "status": templates.render("booth/status", status=status, replays=origins),
        "screen": screen,
    }


def _lane(lane: Lane, *, has_words: bool) -> dict[str, object]:
    timeline, started = lane.turn.timeline, lane.turn.timeline.first.started
    return {
        "strategy": (started or lane.turn.question.setup).options.prefill,
        "id": lane.turn.id,
        "reply": timeline,
        "now_ns": lane.now_ns,
        "reading_ms": pace.reading_ms(timeline, lane.now_ns),
        "in_line_ms": pace.in_line_ms(timeline),
        "pace": pace.times_reading_pace(timeline),
        "chart": gap_chart(timeline, gaps_of(timeline.rounds)),
        "words": _words(lane) if has_words else None,
    }


def _words(lane: Lane) -> dict[str, object]:
    question, timeline = lane.turn.question, lane.turn.timeline
    asked = timeline.replayed.asked if timeline.replayed else question.message
    is_its_own = asked == question.message
    view, split = TextView(f"text-{lane.turn.id}"), timeline.split
    answer = view.finished(timeline.answer) if timeline.finished else view.so_far(split.answer)
    return {
        "asked": asked,
        "is_its_own": is_its_own,
        "page": "\n\n".join(a.text for a in question.attachments) if is_its_own else "",
        "answer": Markup(_LINK_TAG.sub("", answer)),
    }
