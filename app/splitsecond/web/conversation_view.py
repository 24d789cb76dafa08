"""One page's copy of a conversation: what it shows, and when and how it should change.

The view reads the turns' timelines at its own pace. A slow page gets fewer and larger frames, and
the figures are the same at any frame size.
"""

from markupsafe import Markup

from splitsecond.chat.chats import Chats
from splitsecond.chat.conversation import Conversation, Turn
from splitsecond.metrics.timeline import NS_PER_S
from splitsecond.web.reply_view import ReplyView
from splitsecond.web.templating import Templates, swap

FRAME_NS = NS_PER_S // 30
CLOCK_TICK_NS = NS_PER_S // 5
# An open block is rendered and sent whole, so a very long list or code block gets fewer frames.
REST_NS_PER_CHARACTER = 12_000


class ConversationView:
    def __init__(self, conversation: Conversation, chats: Chats, templates: Templates) -> None:
        self._conversation = conversation
        self._chats = chats
        self._templates = templates
        self._replies: list[ReplyView] = []
        self._surroundings: dict[str, Markup] = {}
        self._last_frame_ns = 0
        self._last_frame_size = 0

    def parts(self, now_ns: int) -> dict[str, Markup]:
        """Everything as it is now, by element id. A page load and a new socket both start here."""
        self._replies = [
            ReplyView(turn, self._templates, caught_up=True) for turn in self._conversation.turns
        ]
        self._surroundings = self._render_surroundings()
        turns = [self._render_turn(reply, now_ns) for reply in self._replies]
        return {"turns": self._templates.render("turns", turns=turns), **self._surroundings}

    def snapshot(self, now_ns: int) -> Markup:
        self._last_frame_ns = now_ns
        return Markup().join(swap(name, html) for name, html in self.parts(now_ns).items())

    def due_ns(self) -> int | None:
        """When the next frame should go out, unless something else happens first."""
        if self._has_lost_a_turn or self._new_turns:
            return self._last_frame_ns
        recent = self._recent_replies
        if any(reply.has_new_state for reply in recent):
            return self._last_frame_ns
        if any(reply.is_behind and not reply.is_about_to_write for reply in recent):
            return self._last_frame_ns + max(
                FRAME_NS, self._last_frame_size * REST_NS_PER_CHARACTER
            )
        if any(reply.shown.is_waiting for reply in recent):
            return self._last_frame_ns + CLOCK_TICK_NS
        return None

    def frame(self, now_ns: int) -> Markup:
        if self._has_lost_a_turn:
            return self.snapshot(now_ns)
        self._last_frame_ns = now_ns
        recent = self._recent_replies
        is_milestone = bool(self._new_turns) or any(reply.has_new_state for reply in recent)
        swaps = [r.advance(now_ns) for r in recent if r.is_behind or r.shown.is_waiting]
        for turn in self._new_turns:
            reply = ReplyView(turn, self._templates, caught_up=False)
            reply.catch_up()
            self._replies.append(reply)
            swaps.append(swap("turns", self._render_turn(reply, now_ns), "beforeend"))
        if is_milestone:
            before, self._surroundings = self._surroundings, self._render_surroundings()
            swaps += [swap(n, html) for n, html in self._surroundings.items() if html != before[n]]
        frame = Markup().join(swaps)
        self._last_frame_size = 0 if is_milestone else len(frame)
        return frame

    @property
    def _new_turns(self) -> list[Turn]:
        return self._conversation.turns[len(self._replies) :]

    @property
    def _has_lost_a_turn(self) -> bool:
        """A refused message is taken back. It was the last one."""
        return bool(self._replies) and self._replies[-1].turn not in self._conversation.turns

    @property
    def _recent_replies(self) -> list[ReplyView]:
        return [r for r in self._replies if r.is_behind or not r.shown.finished]

    def _render_turn(self, reply: ReplyView, now_ns: int) -> Markup:
        return self._templates.render("turn", turn=reply.turn, reply=reply.whole(now_ns))

    def _render_surroundings(self) -> dict[str, Markup]:
        render = self._templates.render
        # A turn that ended without text is no part of later prompts.
        counted = [
            timeline
            for timeline in (reply.shown for reply in self._replies)
            if timeline.emissions or timeline.state == "prefill"
        ]
        running = [reply.turn for reply in self._replies if not reply.shown.finished]
        return {
            "chats": render("chats", chats=self._chats.recent(), current=self._conversation),
            "context": render("context", reply=counted[-1] if counted else None),
            "action": render("action", running=running[-1] if running else None),
        }
