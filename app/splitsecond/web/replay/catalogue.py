"""What a name in a replay's address can refer to: a file of the library, or a stored reply."""

import dataclasses
from itertools import islice

from starlette.exceptions import HTTPException

from splitsecond.chat.message_text import title_of
from splitsecond.chat.playback import recording_of
from splitsecond.recordings.recording import Recording
from splitsecond.store.records import UserMessage
from splitsecond.web.replay.query import ReplayQuery
from splitsecond.web.services import Services

MAX_LISTED = 60


def recordings_at(address: ReplayQuery, services: Services) -> list[Recording]:
    """One for each lane."""
    first = _named(address.trace or next(iter(services.library)), services)
    if not address.against:
        return [first]
    second = _named(address.against, services)
    if second.question.id == first.question.id:  # the ids of their elements must differ
        question = dataclasses.replace(second.question, id=f"{second.question.id}-again")
        second = dataclasses.replace(second, question=question)
    return [first, second]


def choices(address: ReplayQuery, services: Services) -> dict[str, dict[str, str]]:
    """Labels by name, in groups. The chats of the replies that are shown come first."""
    chats, library = services.chats, services.library
    shown = [name for name in (address.trace, address.against) if name and name not in library]
    holders = [chat for name in shown if (chat := chats.holding(name))]
    records = (*(chat.record for chat in holders), *chats.history.recent(MAX_LISTED))
    ids = dict.fromkeys(record.id for record in records)
    latest = (record.question for id_ in ids for record in reversed(chats.history.turns(id_)))
    questions = [*islice(latest, MAX_LISTED)]
    questions += [
        chat.turns[name].question for chat in holders for name in shown if name in chat.turns
    ]
    return {
        "Stored replies": {question.id: _label(question) for question in questions},
        "Recordings": {name: name for name in library},
    }


def _named(name: str, services: Services) -> Recording:
    library = services.library
    if recording := library.get(name) or library.get(name.removesuffix(".json")):
        return recording
    if conversation := services.chats.holding(name):
        turn = conversation.turn(name)
        return recording_of(turn, conversation.past_of(turn))
    raise HTTPException(
        404,
        f"There is no trace named {name}. Give a reply's id, or one of {', '.join(library)}.",
    )


def _label(question: UserMessage) -> str:
    title = title_of(question.message, question.attachments)
    return f"{question.sent_at.astimezone():%d %b %H:%M:%S} · {title}"
