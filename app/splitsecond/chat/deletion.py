"""The deletion of a conversation from every place that holds its words."""

import asyncio
import logging

from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.chat.reply_manager import ReplyManager
from splitsecond.protocol.engine import Engine
from splitsecond.store.failures import StorageError

_NOT_ERASED = "The chat is deleted, but its words may stay on the disk until the next start."

log = logging.getLogger(__name__)


class Deleter:
    def __init__(self, chats: ConversationManager, replies: ReplyManager, engine: Engine) -> None:
        self._chats = chats
        self._replies = replies
        self._engine = engine
        # An erasure ends by recording that none is owed, so no deletion may commit during it.
        self._lock = asyncio.Lock()

    async def delete(self, conversation_id: str) -> None:
        conversation = self._chats.existing(conversation_id)
        conversation.require_kept()
        conversation.is_kept = False
        for turn in conversation.writing:
            self._replies.stop(turn.id)
        # If we are killed after the commit, the worker must already know not to save its state.
        self._engine.forget(conversation.id)
        async with self._lock:
            try:
                await self._chats.history.delete(conversation.id)
            except StorageError:
                conversation.is_kept = True
                raise
            try:
                await self._erase()
            except StorageError as error:
                raise StorageError(f"{_NOT_ERASED} {error}") from error
            finally:
                self._chats.drop(conversation)

    async def finish_earlier(self) -> None:
        """At start-up, finish any deletion that a crash or a fault cut short."""
        try:
            await self._erase()
        except StorageError as error:
            log.warning("Words of deleted chats may still be on the disk. %s", error)

    async def _erase(self) -> None:
        try:
            self._replies.tool_runner.tool_registry.log.erase()
        except OSError as error:
            raise StorageError(f"{error.filename} cannot be emptied: {error.strerror}.") from error
        finally:
            await self._chats.history.erase()
