"""What the rest of the program asks of the database. A write is queued when it is called."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from sqlite3 import Connection

from splitsecond.metrics.timeline import Timeline, interruption
from splitsecond.protocol.events import Event
from splitsecond.state_files import delete_states, state_folder
from splitsecond.store import rows, search
from splitsecond.store.database import Database
from splitsecond.store.failures import StorageError
from splitsecond.store.records import ConversationRecord, Progress, Question, Setup, TurnRecord

KEEP_EMPTY_FOR = timedelta(days=7)

Restored = tuple[ConversationRecord, Sequence[tuple[Question, Progress]]]


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def conversation(self, conversation_id: str) -> ConversationRecord | None:
        return self._database.read(lambda db: rows.conversation(db, conversation_id))

    def recent(self, limit: int | None = None) -> list[ConversationRecord]:
        """Those that have a message, the most recently active first."""
        return self._database.read(lambda db: rows.recent(db, limit or -1))

    def turns(self, conversation_id: str) -> list[TurnRecord]:
        return self._database.read(lambda db: rows.turns(db, conversation_id))

    def events(self, turn_id: str) -> list[Event]:
        return self._database.read(lambda db: rows.events(db, turn_id))

    def owner(self, turn_id: str) -> str | None:
        """The id of the turn's conversation."""
        return self._database.read(lambda db: rows.owner(db, turn_id))

    def default_setup(self) -> Setup:
        return self._database.read(rows.default_setup)

    def trusted_tools(self) -> set[str]:
        """By their fingerprints."""
        return self._database.read(rows.trusted_tools)

    async def search(self, typed: str) -> list[search.Hit]:
        return await self._database.scan(lambda db: search.find(db, typed))

    def save_default_setup(self, setup: Setup) -> Awaitable[None]:
        return self._database.write(lambda db: rows.put_default_setup(db, setup))

    def save_trust(self, trust: Mapping[str, bool]) -> Awaitable[None]:
        """That of other tools stays as it is."""
        return self._database.write(lambda db: rows.put_trust(db, trust))

    def save_conversation(self, record: ConversationRecord) -> Awaitable[object]:
        return self._database.write(lambda db: rows.put_conversation(db, record))

    def save_questions(
        self, record: ConversationRecord, questions: Sequence[Question]
    ) -> Awaitable[None]:
        def change(db: Connection) -> None:
            number = rows.put_conversation(db, record)
            for question in questions:
                rows.put_question(db, number, question)

        return self._database.write(change)

    def save_progress(self, replies: Sequence[Progress]) -> Awaitable[None]:
        def change(db: Connection) -> None:
            for progress in replies:
                rows.put_progress(db, progress)

        return self._database.write(change)

    def take_back(self, record: ConversationRecord, turn_ids: Sequence[str]) -> Awaitable[None]:
        def change(db: Connection) -> None:
            rows.delete_turns(db, turn_ids)
            rows.put_conversation(db, record)

        return self._database.write(change)

    def restore(self, restored: Restored) -> Awaitable[None]:
        record, turns = restored

        def change(db: Connection) -> None:
            number = rows.put_conversation(db, record)
            for question, progress in turns:
                rows.put_question(db, number, question)
                rows.put_progress(db, progress)

        return self._database.write(change)

    def delete(self, conversation_id: str) -> Awaitable[None]:
        return self._database.write(lambda db: rows.delete_conversation(db, conversation_id))

    async def delete_states(self, conversation_id: str) -> None:
        """Those that any model parked on disk. A worker may not be there to do it."""
        folder = state_folder(self._database.folder)
        try:
            await asyncio.to_thread(delete_states, folder, conversation_id)
        except OSError as error:
            raise StorageError(f"Its state cannot be deleted from {folder}: {error}") from error

    async def scrub(self, *, afresh: bool = True) -> None:
        """Erase what is left of deleted rows, in steps, between which replies are saved."""
        while await self._database.write(partial(search.purge_some, afresh=afresh)):
            afresh = False
        await self._database.empty_log()

    def recover(self, now: datetime) -> Awaitable[None]:
        """At start-up: end the replies that a crash cut off, and drop abandoned settings."""

        def change(db: Connection) -> None:
            for turn_id, prompts in rows.unfinished(db):
                timeline = Timeline(rows.events(db, turn_id))
                timeline.add(interruption(timeline))
                rows.put_progress(
                    db, Progress(turn_id, 0, timeline.events, prompts, timeline.answer)
                )
            for conversation_id in rows.abandoned(db, now - KEEP_EMPTY_FOR):
                rows.delete_conversation(db, conversation_id)

        return self._database.write(change)
