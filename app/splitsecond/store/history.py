"""What the rest of the program asks of the database. A write is queued when it is called."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from functools import partial
from sqlite3 import Connection

from splitsecond.protocol.events import Event
from splitsecond.protocol.state_files import delete_states_except, state_folder
from splitsecond.store import rows, search
from splitsecond.store.database import Database
from splitsecond.store.failures import StorageError
from splitsecond.store.records import (
    ChatSettings,
    ConversationRecord,
    ReplyDelta,
    TurnRecord,
    UserMessage,
)
from splitsecond.timeline.timeline import Timeline, interruption

Restored = tuple[ConversationRecord, Sequence[tuple[UserMessage, ReplyDelta]]]


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def conversation(self, conversation_id: str) -> ConversationRecord | None:
        return self._database.read(lambda db: rows.conversation(db, conversation_id))

    def recent(self, limit: int | None = None) -> list[ConversationRecord]:
        """Return the conversations, the most recently active first."""
        return self._database.read(lambda db: rows.recent(db, limit or -1))

    def turns(self, conversation_id: str) -> list[TurnRecord]:
        return self._database.read(lambda db: rows.turns(db, conversation_id))

    def events(self, turn_id: str) -> list[Event]:
        return self._database.read(lambda db: rows.events(db, turn_id))

    def owner(self, turn_id: str) -> str | None:
        """The id of the turn's conversation."""
        return self._database.read(lambda db: rows.owner(db, turn_id))

    async def deleted_among(self, ids: Sequence[str]) -> list[str]:
        return await self._database.scan(lambda db: [i for i in ids if rows.is_deleted(db, i)])

    def default_setup(self) -> ChatSettings:
        return self._database.read(rows.default_setup)

    def trusted_tools(self) -> set[str]:
        """By their fingerprints."""
        return self._database.read(rows.trusted_tools)

    async def search(self, typed: str) -> list[search.Hit]:
        return await self._database.scan(lambda db: search.find(db, typed))

    def save_default_setup(self, setup: ChatSettings) -> Awaitable[None]:
        return self._database.write(lambda db: rows.put_default_setup(db, setup))

    def save_trust(self, trust: Mapping[str, bool]) -> Awaitable[None]:
        """That of other tools stays as it is."""
        return self._database.write(lambda db: rows.put_trust(db, trust), is_essential=True)

    def save_conversation(
        self, record: ConversationRecord, questions: Sequence[UserMessage]
    ) -> Awaitable[None]:
        def change(db: Connection) -> None:
            number = rows.put_conversation(db, record)
            for question in questions:
                rows.put_question(db, number, question)

        return self._database.write(change)

    def save_progress(self, replies: Sequence[ReplyDelta]) -> Awaitable[None]:
        def change(db: Connection) -> None:
            for progress in replies:
                rows.put_progress(db, progress)

        return self._database.write(change, is_essential=True)

    def take_back(self, record: ConversationRecord, turn_ids: Sequence[str]) -> Awaitable[None]:
        def change(db: Connection) -> None:
            rows.delete_turns(db, turn_ids)
            rows.put_conversation(db, record)

        return self._database.write(change, is_essential=True)

    def restore(self, restored: Restored) -> Awaitable[None]:
        record, turns = restored

        def change(db: Connection) -> None:
            number = rows.put_conversation(db, record)
            for question, progress in turns:
                rows.put_question(db, number, question)
                rows.put_progress(db, progress)

        return self._database.write(change)

    def delete(self, conversation_id: str) -> Awaitable[None]:
        """Delete its rows, and record in the same transaction that `erase` is owed."""
        change = partial(rows.delete_conversation, conversation_id=conversation_id)
        return self._database.write(change, is_essential=True)

    async def erase(self) -> None:
        """Remove what is left of deleted conversations. No deletion may commit meanwhile."""
        try:
            await self._delete_orphaned_states()
        finally:
            if self._database.read(rows.is_erasure_owed):
                await self._scrub()

    def recover(self) -> Awaitable[None]:
        """End the replies that a crash cut off."""

        def change(db: Connection) -> None:
            for turn_id, prompts in rows.unfinished(db):
                timeline = Timeline(rows.events(db, turn_id))
                timeline.add(interruption(timeline))
                rows.put_progress(
                    db, ReplyDelta(turn_id, 0, timeline.events, prompts, timeline.answer)
                )

        return self._database.write(change, is_essential=True)

    async def _delete_orphaned_states(self) -> None:
        """The files are compared with the history, since a dying worker may write one late."""
        folder = state_folder(self._database.folder)
        kept = await self._database.scan(rows.conversation_ids)
        try:
            await asyncio.to_thread(delete_states_except, folder, kept)
        except OSError as error:
            raise StorageError(f"A state in {folder} cannot be deleted: {error}.") from error

    async def _scrub(self) -> None:
        """The index is purged in steps, between which replies are saved."""
        write = partial(self._database.write, is_essential=True)
        afresh = True
        while await write(partial(search.purge_some, afresh=afresh)):
            afresh = False
        await self._database.empty_log()
        await write(rows.note_erased)
