"""One page's inspector: the reply that it is open on, and when it should be drawn again."""

from collections.abc import Mapping
from typing import Protocol

from markupsafe import Markup

from splitsecond.chat.turn import Turn
from splitsecond.metrics.diagnosis import Past, diagnose, largest_part
from splitsecond.metrics.figures import figures_of, speculation_by_proposer
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.inspector.confidence import confidence
from splitsecond.web.inspector.gap_chart import gap_chart
from splitsecond.web.inspector.waterfall import tool_steps, waterfall
from splitsecond.web.templating import SentParts, Templates

# The panel is drawn whole, with CPU time that the model needs. So a longer reply gets fewer frames.
MIN_FRAME_NS = NS_PER_S // 2
FRAME_NS_PER_EMISSION = 400_000

SECTIONS = ("wait", "gaps", "confidence", "cache", "working", "origin")


class TurnSource(Protocol):
    """A chat, a playback or a logged request."""

    is_read_only: bool  # Its turns cannot be regenerated, branched or downloaded.

    @property
    def turns(self) -> Mapping[str, Turn]: ...

    def past_of(self, turn: Turn) -> Past: ...


class InspectorView:
    def __init__(self, source: TurnSource, templates: Templates, reply: str | None) -> None:
        self._source = source
        self._templates = templates
        self._reply = reply
        self.show(reply)

    def show(self, reply: str | None, token: int | None = None) -> None:
        """Show a reply. Choosing a token of the same reply resends only the changed sections."""
        if token is None or reply != self._reply:
            self._drawn = SentParts()
        self._reply = reply
        self._token = token
        self._drawn_events: int | None = None
        self._last_frame_ns = 0

    def due_ns(self) -> int | None:
        if not (turn := self._source.turns.get(self._reply or "")):
            return None
        timeline = turn.timeline
        has_new_events = len(timeline.events) != self._drawn_events
        if self._drawn_events is None or (has_new_events and timeline.finished):
            return self._last_frame_ns
        round_ = timeline.current
        is_paused = round_.is_set_aside or bool(round_.use and round_.use.awaits_approval)
        if has_new_events or timeline.is_waiting or is_paused:
            interval_ns = len(timeline.emissions) * FRAME_NS_PER_EMISSION
            return self._last_frame_ns + max(MIN_FRAME_NS, interval_ns)
        return None

    def frame(self, now_ns: int) -> Markup:
        return self._drawn.swaps_to(self.parts(now_ns))

    def parts(self, now_ns: int) -> dict[str, Markup]:
        turn = self._source.turns[self._reply or ""]
        self._last_frame_ns = now_ns
        self._drawn_events = len(turn.timeline.events)
        values = _values(turn, self._source.past_of(turn), now_ns - turn.origin_ns)
        values["is_read_only"] = self._source.is_read_only
        values["confidence"] = confidence(turn.timeline, self._token)
        render = self._templates.render
        return {f"inspector-{name}": render(f"inspector/{name}", **values) for name in SECTIONS}


def _values(turn: Turn, past: Past, now_ns: int) -> dict[str, object]:
    timeline = turn.timeline
    prompts = turn.prompt_texts()
    rounds = [
        {
            "round": round_,
            "waterfall": waterfall(round_, now_ns),
            "tool_steps": [tool_steps(use, round_, now_ns) for use in round_.uses],
            "diagnosis": diagnose(round_, "same" if index else past),
            "prompt": prompts.get(index),
        }
        for index, round_ in enumerate(timeline.rounds)
    ]
    figures = figures_of(timeline)
    return {
        "turn": turn,
        "reply": timeline,
        "figures": figures,
        "largest": largest_part(timeline, now_ns),
        "tools_run": _tools_run(timeline),
        "rounds": rounds,
        "chart": gap_chart(timeline, figures.gap_ms),
        "drafts_by_proposer": speculation_by_proposer(timeline),
    }


def _tools_run(timeline: Timeline) -> list[str]:
    pairs = (pair for r in timeline.calling_rounds for pair in zip(r.calls, r.uses, strict=False))
    return list(dict.fromkeys(call.name for call, use in pairs if use.started))
