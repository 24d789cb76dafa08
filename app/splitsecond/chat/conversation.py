"""A conversation, and its turns: a message each, with the timeline of its reply."""

from dataclasses import dataclass, field
from datetime import datetime

from splitsecond.changes import Changes
from splitsecond.metrics.timeline import Timeline
from splitsecond.protocol import Message, Request

TITLE_LENGTH = 60


@dataclass(frozen=True, eq=False)
class Turn:
    request: Request
    timeline: Timeline
    sent_at: datetime

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def message(self) -> str:
        return self.request.messages[-1].content


@dataclass(frozen=True, eq=False)
class Conversation:
    id: str
    turns: list[Turn] = field(default_factory=list)
    changes: Changes = field(default_factory=Changes)

    @property
    def title(self) -> str | None:
        return (
            " ".join(self.turns[0].message.lstrip()[:TITLE_LENGTH].split()) if self.turns else None
        )

    @property
    def running(self) -> Turn | None:
        return self.turns[-1] if self.turns and not self.turns[-1].timeline.finished else None

    def history(self) -> list[Message]:
        """What the model sees. A message that got no text is left out: turns must alternate."""
        return [
            message
            for turn in self.turns
            if turn.timeline.emissions
            for message in (Message("user", turn.message), Message("assistant", turn.timeline.text))
        ]
