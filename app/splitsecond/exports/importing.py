"""Adding an export's conversations to the history. Nothing that is there is ever replaced."""

import asyncio
import dataclasses
from collections import Counter
from hashlib import blake2s
from typing import Literal

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.exports.archive_reader import Archive, ArchivedChat, ArchivedTurn
from splitsecond.store.records import ChatSettings, ReplyDelta, UserMessage
from splitsecond.timeline.timeline import Timeline, interruption

Outcome = Literal["added", "present", "copied"]


async def import_archive(archive: Archive, chats: ConversationManager) -> Counter[Outcome]:
    """A chat at a time, so an import that fails halfway can simply be done again."""
    outcomes: Counter[Outcome] = Counter()
    try:
        # An export lists the latest first.
        for chat in reversed(archive.chats):
            outcomes[await _import(chat, chats)] += 1
        if archive.default_setup and chats.history.default_setup() == ChatSettings():
            await chats.history.save_default_setup(archive.default_setup)
    finally:
        chats.changes.announce()
    return outcomes


async def _import(chat: ArchivedChat, chats: ConversationManager) -> Outcome:
    here = chats.find(chat.conversation.id)
    if here and await _holds(here, chat):
        return "present"
    if chats.is_open(chat.conversation.id) or any(chats.holding(t.question.id) for t in chat.turns):
        outcome = await _import(_with_new_ids(chat), chats)
        return "copied" if here and outcome == "added" else outcome
    turns = await asyncio.to_thread(list, map(_stored, chat.turns))
    await chats.history.restore((chat.conversation, turns))
    return "added"


async def _holds(here: Conversation, chat: ArchivedChat) -> bool:
    """Its replies may have been continued since."""
    for turn in chat.turns:
        known = here.turns.get(turn.question.id)
        if not (known and known.timeline.text.startswith(Timeline(turn.events).text)):
            return False
        await asyncio.sleep(0)
    return True


def _stored(turn: ArchivedTurn) -> tuple[UserMessage, ReplyDelta]:
    timeline = Timeline(turn.events)
    if not timeline.finished:  # it was exported as it was being written
        timeline.add(interruption(timeline))
    progress = ReplyDelta(turn.question.id, 0, timeline.events, turn.prompts, timeline.answer)
    return turn.question, progress


def _with_new_ids(chat: ArchivedChat) -> ArchivedChat:
    """The same ones each time, so that a second import finds the copy."""

    def renamed(old: str) -> str:
        return blake2s(f"{chat.conversation.id} {old}".encode(), digest_size=8).hexdigest()

    ids: dict[str | None, str] = {t.question.id: renamed(t.question.id) for t in chat.turns}
    turns = []
    for turn in chat.turns:
        old = turn.question
        question = dataclasses.replace(old, id=ids[old.id], parent=ids.get(old.parent))
        turns.append(dataclasses.replace(turn, question=question))
    leaf = ids.get(chat.conversation.leaf)
    return ArchivedChat(dataclasses.replace(chat.conversation, id=renamed(""), leaf=leaf), turns)
