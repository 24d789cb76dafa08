"""A reply until it ends, or several side by side, as whoever asked for it sees it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.protocol.events import Finish


@dataclass(frozen=True)
class Trim:
    """What would make a prompt fit: `leave_out` turns in all, which is `more` than now."""

    leave_out: int
    more: int


@dataclass(frozen=True)
class Refusal:
    reason: str
    trim: Trim | None = None
    is_for_pictures: bool = False  # it would be taken without them


@dataclass(eq=False)
class ReplyTask:
    conversation: Conversation
    turns: Sequence[Turn]
    refusal: Refusal | None = None  # the round was then taken back, as if it had not been asked for
    is_stored: asyncio.Event = field(default_factory=asyncio.Event)  # or refused
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    followers: int = 0  # senders who are still there to take a refused message back
    is_halted: asyncio.Event = field(default_factory=asyncio.Event)  # it starts no further round
    halted_as: Finish = "cancelled"

    @property
    def id(self) -> str:
        """The one that its sender knows it by."""
        return self.turns[0].id

    def halt(self, finish: Finish = "cancelled") -> None:
        if not self.is_halted.is_set():
            self.halted_as = finish
            self.is_halted.set()

    @contextmanager
    def followed(self) -> Iterator[None]:
        self.followers += 1
        try:
            yield
        finally:
            self.followers -= 1
