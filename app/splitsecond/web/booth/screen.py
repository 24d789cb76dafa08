"""The HTML of a demo's frame. The booth's replies are short, so each frame is drawn whole."""

import re

from markupsafe import Markup

from splitsecond.booth.demo import DemoFrame, Lane
from splitsecond.metrics import pace
from splitsecond.metrics.figures import gaps_of
from splitsecond.protocol.status import Status
from splitsecond.web.chat.text_view import TextView
from splitsecond.web.inspector.gap_chart import gap_chart
from splitsecond.web.templating import Templates

# A model's own "<" is already escaped, so only the Markdown parser's links match.
_LINK_TAG = re.compile(r"</?a\b[^>]*>")


def frame_parts(
    templates: Templates, frame: DemoFrame, status: Status, *, is_public: bool = False
) -> dict[str, Markup]:
    """Render the parts by element id. A public screen never gets a visitor's own words."""
    has_words = frame.is_prepared or not is_public
    lanes = [_lane(lane, has_words=has_words) for lane in frame.lanes]
    timelines = [lane.turn.timeline for lane in frame.lanes]
    replays = [timeline.replayed for timeline in timelines if timeline.replayed]
    origins = {(replay.model, replay.hardware): replay for replay in replays}
    uncached = frame.uncached
    screen = templates.render(
        "booth/screen",
        lanes=lanes,
        is_race=frame.is_race,
        is_public=is_public,
        waits=uncached and pace.waits_with_and_without_cache(timelines[0], uncached),
        gain=pace.batching_gain(*timelines),
    )
    status_line = templates.render("booth/status", status=status, replays=list(origins.values()))
    return {"status": status_line, "screen": screen}


def _lane(lane: Lane, *, has_words: bool) -> dict[str, object]:
    timeline = lane.turn.timeline
    return {
        "strategy": (timeline.first.started or lane.turn.question.setup).options.prefill,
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
    question = lane.turn.question
    timeline = lane.turn.timeline
    asked = timeline.replayed.asked if timeline.replayed else question.message
    is_same_prompt = asked == question.message
    view = TextView(f"text-{lane.turn.id}")
    split = timeline.split
    html = view.finished(timeline.answer) if timeline.finished else view.so_far(split.answer)
    return {
        "asked": asked,
        "is_same_prompt": is_same_prompt,
        "page": "\n\n".join(a.text for a in question.attachments) if is_same_prompt else "",
        "answer": Markup(_LINK_TAG.sub("", html)),
    }
