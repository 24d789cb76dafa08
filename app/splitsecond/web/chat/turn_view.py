"""One page's copy of a turn: its message, its reply, and the buttons that apply to it now."""

from markupsafe import Markup

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.web.chat.reply_view import ReplyView
from splitsecond.web.templating import SentParts, Templates, swap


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


class SideBySideView:
    """Several answers under one message, until one of them is kept."""

    def __init__(
        self, conversation: Conversation, turns: list[Turn], templates: Templates, *, is_live: bool
    ) -> None:
        self.turn = turns[0]  # The next message would follow this turn.
        self.replies = [
            ReplyView(turn, templates, caught_up=not (is_live and turn in conversation.writing))
            for turn in turns
        ]
        self.element_id = f"answers-{self.turn.id}"
        self._turns = turns
        self._conversation = conversation
        self._templates = templates
        self._tools = SentParts()

    def shows(self, turn: Turn) -> bool:
        is_rewound = any(reply.turn.timeline is not reply.source for reply in self.replies)
        return self._conversation.shown_with(turn) == self._turns and not is_rewound

    def whole(self, now_ns: int) -> Markup:
        tools = self._render_tools()
        self._tools = SentParts(tools)
        answers = [(reply.turn, reply.whole(now_ns)) for reply in self.replies]
        return self._templates.render(
            "turn/side-by-side", turn=self.turn, answers=answers, tools=tools
        )

    def update_tools(self) -> Markup:
        return self._tools.swaps_to(self._render_tools())

    def _render_tools(self) -> dict[str, Markup]:
        have_ended = all(reply.shown.finished for reply in self.replies)
        return {
            f"reply-tools-{turn.id}": self._templates.render(
                "turn/choice-tools", turn=turn, have_ended=have_ended
            )
            for turn in self._turns
        }
