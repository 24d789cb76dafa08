"""The views of a replay. They reuse the views and templates of live replies."""

from collections.abc import Sequence
from typing import Literal

from markupsafe import Markup

from splitsecond.booth.demo import DemoFrame, lane_at
from splitsecond.chat.playback import Playback
from splitsecond.protocol.status import Replaying
from splitsecond.web.booth.screen import frame_parts
from splitsecond.web.chat.text_view import TextView
from splitsecond.web.chat.turn_view import TurnView
from splitsecond.web.inspector.view import InspectorView
from splitsecond.web.templating import SentParts, Templates

MAX_EARLIER_MESSAGES = 12  # They are shown without figures, since a trace has none for them.

View = Literal["chat", "inspector", "booth"]


class ChatReplayView:
    def __init__(
        self, playbacks: Sequence[Playback], templates: Templates, *, inspects: bool
    ) -> None:
        self._playbacks = playbacks
        self._templates = templates
        first = playbacks[0]
        self._inspector = InspectorView(first, templates, first.played.id) if inspects else None
        self._turns: list[TurnView] = []
        self._drawn = SentParts()

    def parts(self, at_ns: int) -> dict[str, Markup]:
        """Render every part at this instant, by element id, whatever was drawn before."""
        self._seek(at_ns)
        self._turns = [
            TurnView(playback, playback.played, self._templates, caught_up=True)
            for playback in self._playbacks
        ]
        panel = self._inspector.parts(at_ns) if self._inspector else {}
        self._drawn = SentParts(panel)
        return {f"turn-{view.turn.id}": view.whole(at_ns) for view in self._turns} | panel

    def advance(self, at_ns: int) -> Markup:
        """Return only the swaps that bring the page to a later instant."""
        self._seek(at_ns)
        swaps = []
        for view in self._turns:
            if view.reply.is_behind or view.reply.has_old_figures:
                swaps += [view.reply.advance(at_ns), view.update_tools()]
        if inspector := self._inspector:
            due_ns = inspector.due_ns()
            if due_ns is not None and due_ns <= at_ns:
                swaps.append(self._drawn.swaps_to(inspector.parts(at_ns)))
        return Markup().join(swaps)

    def _seek(self, at_ns: int) -> None:
        for playback in self._playbacks:
            playback.seek(at_ns)


class BoothReplayView:
    def __init__(self, playbacks: Sequence[Playback], templates: Templates) -> None:
        self._playbacks = playbacks
        self._templates = templates
        self._drawn = SentParts()

    def parts(self, at_ns: int) -> dict[str, Markup]:
        lanes = tuple(lane_at(playback, at_ns) for playback in self._playbacks)
        parts = frame_parts(self._templates, DemoFrame(lanes, is_race=len(lanes) > 1), Replaying())
        self._drawn = SentParts(parts)
        return parts

    def advance(self, at_ns: int) -> Markup:
        before = self._drawn
        return before.swaps_to(self.parts(at_ns))


ReplayView = ChatReplayView | BoothReplayView


def view_of(playbacks: Sequence[Playback], view: View, templates: Templates) -> ReplayView:
    if view == "booth":
        return BoothReplayView(playbacks, templates)
    return ChatReplayView(playbacks, templates, inspects=view == "inspector")


def earlier_messages(playback: Playback) -> list[tuple[str, str]]:
    """Return the role of each earlier message, with a user's text or a model's HTML."""
    messages = [message for message in playback.recording.messages[:-1] if message.role != "system"]
    shown: list[tuple[str, str]] = []
    for index, message in enumerate(messages[-MAX_EARLIER_MESSAGES:]):
        content = message.content
        if message.role != "user":
            content = TextView(f"said-{playback.played.id}-{index}").finished(content)
        shown.append((message.role, content))
    return shown
