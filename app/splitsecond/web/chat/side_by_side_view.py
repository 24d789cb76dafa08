"""One page's copy of several answers under one message, until one of them is kept."""

from markupsafe import Markup

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.web.chat.reply_view import ReplyView
from splitsecond.web.templating import SentParts, Templates


class SideBySideView:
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
