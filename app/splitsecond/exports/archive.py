"""Conversations as versioned JSON, with everything that is stored of them."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

import orjson

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.metrics.figures import figures_of
from splitsecond.store.records import ChatSettings

FORMAT = "splitsecond-chats"
ARCHIVE_VERSION = 1


async def archive(
    conversations: Iterable[Conversation], default_setup: ChatSettings | None
) -> AsyncIterator[bytes]:
    head = {"format": FORMAT, "version": ARCHIVE_VERSION, "default_setup": default_setup}
    yield orjson.dumps(head).removesuffix(b"}") + b',"conversations":['
    for index, conversation in enumerate(conversations):
        record = conversation.record
        turns = []
        for turn in list(conversation.turns.values()):
            turns.append(orjson.Fragment(orjson.dumps(_entry(turn))))
            await asyncio.sleep(0)
        yield (b",\n" if index else b"\n") + orjson.dumps({"conversation": record, "turns": turns})
    yield b"\n]}\n"


def _entry(turn: Turn) -> dict[str, Any]:
    """Return a turn's JSON. `text` and `metrics` are for other programs: import ignores them."""
    timeline = turn.timeline
    return {
        "question": turn.question,
        "text": timeline.text,
        "metrics": figures_of(timeline),
        "prompts": turn.prompts,
        "events": timeline.events,
    }
