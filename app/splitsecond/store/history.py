"""The history's queries and writes. A write is queued when it is called, not when awaited."""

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
        """Return the id of the conversation that a turn belongs to."""
        return self._database.read(lambda db: rows.owner(db, turn_id))

    async def deleted_among(self, ids: Sequence[str]) -> list[str]:
        return await self._database.scan(lambda db: [i for i in ids if rows.is_deleted(db, i)])

    def default_setup(self) -> ChatSettings:
        return self._database.read(rows.default_setup)

    def trusted_tools(self) -> set[str]:
        """Return the fingerprints of the tools that the user has trusted."""
        return self._database.read(rows.trusted_tools)

    async def search(self, query: str) -> list[search.Hit]:
        return await self._database.scan(lambda db: search.find(db, query))

    def save_default_setup(self, setup: ChatSettings) -> Awaitable[None]:
        return self._database.write(lambda db: rows.put_default_setup(db, setup))

    def save_trust(self, trust: Mapping[str, bool]) -> Awaitable[None]:
        """Set whether the given tools are trusted, and leave all others as they are."""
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
            for delta in replies:
                rows.put_delta(db, delta)

        return self._database.write(change, is_essential=True)

    def roll_back(self, record: ConversationRecord, turn_ids: Sequence[str]) -> Awaitable[None]:
        def change(db: Connection) -> None:
            rows.delete_turns(db, turn_ids)
            rows.put_conversation(db, record)

        return self._database.write(change, is_essential=True)

    def restore(self, restored: Restored) -> Awaitable[None]:
        record, turns = restored

        def change(db: Connection) -> None:
            number = rows.put_conversation(db, record)
            for question, delta in turns:
                rows.put_question(db, number, question)
                rows.put_delta(db, delta)

        return self._database.write(change)

    def delete(self, conversation_id: str) -> Awaitable[None]:
        """Delete a conversation's rows, and record in that transaction that `erase` is owed."""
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
                delta = ReplyDelta(turn_id, 0, timeline.events, prompts, timeline.answer)
                rows.put_delta(db, delta)

        return self._database.write(change, is_essential=True)

    async def _delete_orphaned_states(self) -> None:
        """Delete KV state files that belong to no chat. A dying worker may write one late."""
        folder = state_folder(self._database.folder)
        kept = await self._database.scan(rows.conversation_ids)
        try:
            await asyncio.to_thread(delete_states_except, folder, kept)
        except OSError as error:
            raise StorageError(f"A state in {folder} cannot be deleted: {error}.") from error

    async def _scrub(self) -> None:
        """Purge deleted text from the index and the log, in steps that let replies be saved."""
        write = partial(self._database.write, is_essential=True)
        is_first = True
        while await write(partial(search.purge_step, is_first=is_first)):
            is_first = False
        await self._database.truncate_wal()
        await write(rows.mark_erased)
