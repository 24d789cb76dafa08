"""A recording as a conversation of one turn, which can seek to any instant."""

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.message_text import title_of
from splitsecond.chat.turn import Turn
from splitsecond.metrics.diagnosis import Past
from splitsecond.recordings.reader import Recording
from splitsecond.store.records import ConversationRecord, PromptRecord, TurnRecord


def recording_of(turn: Turn, past: Past) -> Recording:
    question = turn.question
    events = list(turn.timeline.events)
    return Recording(question, turn.given_messages, past, turn.prompt_texts(), events)


class Playback(Conversation):
    is_read_only = True

    def __init__(self, recording: Recording) -> None:
        question = recording.question
        title = title_of(question.message, question.attachments)
        record = ConversationRecord("replay", title, question.sent_at, question.setup, question.id)
        super().__init__(record, is_stored=False)
        prompts = (PromptRecord(n, question.left_out, 0, t) for n, t in recording.prompts.items())
        self.recording = recording
        self.played = Turn(TurnRecord(question, tuple(prompts)), None, stored_events=list)
        self.add(self.played)
        self._at_ns = 0
        self.seek(0)

    def past_of(self, turn: Turn) -> Past:
        return self.recording.past

    def seek(self, at_ns: int) -> None:
        """Make the turn hold exactly the events up to and including this instant."""
        if at_ns < self._at_ns:
            self.played.rewind(0)
        self._at_ns = at_ns
        for event in self.recording.timeline.events[len(self.played.timeline.events) :]:
            if event.at_ns > at_ns:
                break
            self.played.record(event)
