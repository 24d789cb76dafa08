"""One page's copy of a turn: its message, its reply, and the buttons that apply to it now."""

from markupsafe import Markup

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.web.chat.reply_view import ReplyView
from splitsecond.web.templating import Templates, swap


class TurnView:
    def __init__(
        self, conversation: Conversation, turn: Turn, templates: Templates, *, caught_up: bool
    ) -> None:
        self.turn = turn
        self.reply = ReplyView(turn, templates, caught_up=caught_up)
        self.replies = [self.reply]
        self.element_id = f"turn-{turn.id}"
        self._conversation = conversation
        self._templates = templates
        self._drawn_state: dict[str, object] = {}

    def shows(self, turn: Turn) -> bool:
        """Return whether this view still fits the turn. A rewound turn needs a new view."""
        is_alone = self._conversation.shown_with(turn) == [self.turn]
        return is_alone and turn.timeline is self.reply.source

    def whole(self, now_ns: int) -> Markup:
        self._drawn_state = self._state()
        return self._render("turn", article=self.reply.whole(now_ns))

    def update_tools(self) -> Markup:
        state = self._state()
        if state == self._drawn_state:
            return Markup()
        self._drawn_state = state
        names = ("message-tools", "reply-tools")
        return Markup().join(swap(f"{name}-{self.turn.id}", self._render(name)) for name in names)

    def _state(self) -> dict[str, object]:
        turn = self.turn
        conversation = self._conversation
        has_ended = self.reply.shown.finished is not None
        return {
            "siblings": [sibling.id for sibling in conversation.siblings(turn)],
            "is_left_out": turn.depth < conversation.branch[-1].left_out,
            "without_pictures": conversation.branch[-1].question.without_pictures,
            "has_ended": has_ended,
            "can_continue": has_ended and turn.can_continue,
        }

    def _render(self, name: str, **values: object) -> Markup:
        return self._templates.render(f"turn/{name}", turn=self.turn, **self._drawn_state, **values)
