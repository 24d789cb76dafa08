"""One page's view of one running reply, with no server around it."""

from datetime import UTC, datetime

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.metrics.hardware import this_machine
from splitsecond.store.records import ChatSettings, ConversationRecord, TurnRecord, UserMessage
from splitsecond.web.chat.conversation_view import ConversationView
from splitsecond.web.templating import Templates
from tests.support.events import T0
from tests.support.scripted_app import ScriptedEngine

TEMPLATES = Templates(is_starter_model=False)


class Watched:
    def __init__(self):
        now = datetime.now(UTC)
        question = UserMessage("r", None, now, "Hi", (), ChatSettings(), 0, this_machine())
        self.turn = Turn(TurnRecord(question), None, stored_events=list)
        self.turn.origin_ns = T0
        self.conversation = conversation = Conversation(
            ConversationRecord("c", "Hi", now, ChatSettings(), "r"), is_stored=True
        )
        conversation.add(self.turn)
        self.view = ConversationView(conversation, TEMPLATES, ScriptedEngine(None))
        self.view.snapshot(T0)

    def frames(self, *events, now_ns=None):
        """Record the events, and return the frames that are then due."""
        for event in events:
            self.turn.record(event)
        now_ns, frames = now_ns or events[-1].at_ns, []
        while (due_ns := self.view.due_ns()) is not None and due_ns <= now_ns:
            frames.append(self.view.frame(now_ns))
        return frames
