"""The history writer. It saves replies' events in the background, so no token waits for it."""

import asyncio
import logging

from splitsecond.changes import Changes, is_set_within
from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.store.failures import StorageError
from splitsecond.store.history import History
from splitsecond.store.records import ReplyDelta

# With the worker's batching and the write itself, a crash loses less than a second.
INTERVAL_S = 0.4

log = logging.getLogger(__name__)


class HistoryWriter:
    def __init__(self, history: History, changes: Changes) -> None:
        self.problem: str | None = None  # It says why replies are not being saved.
        self._history = history
        self._changes = changes
        # Holding a turn's conversation keeps it in memory until the disk has caught up.
        self._unsaved: dict[Turn, Conversation] = {}
        self._is_urgent = asyncio.Event()
        self._is_closing = False
        self._task: asyncio.Task[None] | None = None

    def schedule(self, conversation: Conversation, turn: Turn) -> None:
        """Schedule a write of the turn's new events."""
        self._unsaved[turn] = conversation
        if turn.timeline.finished:
            self._is_urgent.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._catch_up())

    def drop(self, turn: Turn) -> None:
        """Cancel the write of a turn that was rolled back, because its id may be used again."""
        self._unsaved.pop(turn, None)

    async def close(self) -> None:
        """Save what is left, with one last try."""
        self._is_closing = True
        self._is_urgent.set()
        if self._task:
            await self._task

    def require_saved(self) -> None:
        """After `close`, raise if text that pages have shown did not reach the disk."""
        if lost := [turn for turn, conversation in self._unsaved.items() if conversation.is_kept]:
            replies = "a reply" if len(lost) == 1 else f"{len(lost)} replies"
            raise StorageError(f"The latest text of {replies} is lost. {self.problem}")

    async def _catch_up(self) -> None:
        while self._unsaved:
            await is_set_within(self._is_urgent, INTERVAL_S)
            self._is_urgent.clear()
            await self._save()
            if self.problem and self._is_closing:
                return

    async def _save(self) -> None:
        saving = self._unsaved
        self._unsaved = {}
        timelines = {turn: turn.timeline for turn in saving}
        replies = [_delta_of(turn) for turn in saving]
        try:
            await self._history.save_progress(replies)
        except StorageError as error:
            self._unsaved = saving | self._unsaved
            self._report(str(error))
            return
        for turn, delta in zip(saving, replies, strict=True):
            if turn.timeline is timelines[turn]:  # The turn was not rewound meanwhile.
                turn.saved_events = delta.position + len(delta.events)
        self._report(None)

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            log.warning("%s", f"Replies are not being saved. {problem}" if problem else "Saved.")
            self.problem = problem
            self._changes.announce()


def _delta_of(turn: Turn) -> ReplyDelta:
    timeline = turn.timeline
    position = turn.saved_events
    answer = turn.answer if timeline.finished else None
    return ReplyDelta(turn.id, position, timeline.events[position:], turn.prompts, answer)
