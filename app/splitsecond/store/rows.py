"""The SQL that maps records to rows. Functions that write run in their caller's transaction."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from sqlite3 import Connection

import orjson
from pydantic import TypeAdapter

from splitsecond.protocol.events import Event
from splitsecond.protocol.state_files import digest_of
from splitsecond.store import search
from splitsecond.store.records import (
    ChatSettings,
    ConversationRecord,
    PromptRecord,
    ReplyDelta,
    TurnRecord,
    UserMessage,
)
from splitsecond.store.search import TURN_BITS

_EVENTS = TypeAdapter(list[Event])
_PROMPTS = TypeAdapter(tuple[PromptRecord, ...])
_QUESTION = TypeAdapter(UserMessage)
_SETUP = TypeAdapter(ChatSettings)

_CONVERSATIONS = "SELECT id, title, active_at, setup, leaf, side_by_side FROM conversations"


def conversation(db: Connection, conversation_id: str) -> ConversationRecord | None:
    row = db.execute(f"{_CONVERSATIONS} WHERE id = ?", [conversation_id]).fetchone()
    return _conversation_of(*row) if row else None


def recent(db: Connection, limit: int) -> list[ConversationRecord]:
    query = f"{_CONVERSATIONS} ORDER BY active_at DESC, number DESC LIMIT ?"
    return [_conversation_of(*row) for row in db.execute(query, [limit])]


def conversation_ids(db: Connection) -> list[str]:
    return [row[0] for row in db.execute("SELECT id FROM conversations")]


def turns(db: Connection, conversation_id: str) -> list[TurnRecord]:
    """Return a conversation's turns in the order sent, so a parent precedes its children."""
    rows = db.execute(
        """SELECT question, prompts, answer FROM turns
        WHERE conversation = (SELECT number FROM conversations WHERE id = ?) ORDER BY number""",
        [conversation_id],
    )
    return [
        TurnRecord(_QUESTION.validate_json(question), _PROMPTS.validate_json(prompts), answer or "")
        for question, prompts, answer in rows
    ]


def events(db: Connection, turn_id: str) -> list[Event]:
    rows = db.execute(
        "SELECT batch FROM events JOIN turns ON turn = number WHERE id = ? ORDER BY position",
        [turn_id],
    )
    return [event for [batch] in rows for event in _EVENTS.validate_json(batch)]


def owner(db: Connection, turn_id: str) -> str | None:
    query = """SELECT c.id FROM turns t JOIN conversations c ON c.number = conversation
        WHERE t.id = ?"""
    row = db.execute(query, [turn_id]).fetchone()
    return row[0] if row else None


def unfinished(db: Connection) -> list[tuple[str, tuple[PromptRecord, ...]]]:
    rows = db.execute("SELECT id, prompts FROM turns WHERE answer IS NULL")
    return [(turn_id, _PROMPTS.validate_json(prompts)) for turn_id, prompts in rows]


def default_setup(db: Connection) -> ChatSettings:
    row = db.execute("SELECT value FROM preferences WHERE name = 'default_setup'").fetchone()
    return _SETUP.validate_json(row[0]) if row else ChatSettings()


def put_default_setup(db: Connection, setup: ChatSettings) -> None:
    db.execute("INSERT OR REPLACE INTO preferences VALUES ('default_setup', ?)", [_json(setup)])


def trusted_tools(db: Connection) -> set[str]:
    row = db.execute("SELECT value FROM preferences WHERE name = 'trusted_tools'").fetchone()
    return set(orjson.loads(row[0])) if row else set()


def put_trust(db: Connection, trust: Mapping[str, bool]) -> None:
    trusted = sorted(name for name in trusted_tools(db) | trust.keys() if trust.get(name, True))
    db.execute("INSERT OR REPLACE INTO preferences VALUES ('trusted_tools', ?)", [_json(trusted)])


def put_conversation(db: Connection, record: ConversationRecord) -> int:
    before = db.execute("SELECT title FROM conversations WHERE id = ?", [record.id]).fetchone()
    active_at = record.active_at.astimezone(UTC).isoformat(timespec="microseconds")
    [[number]] = db.execute(
        """INSERT INTO conversations (id, title, active_at, setup, leaf, side_by_side)
        VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET title = excluded.title, active_at = excluded.active_at,
            setup = excluded.setup, leaf = excluded.leaf, side_by_side = excluded.side_by_side
        RETURNING number""",
        [record.id, record.title, active_at, _json(record.setup), record.leaf, record.side_by_side],
    )
    if before != (record.title,):
        search.index(db, number << TURN_BITS, [record.title or ""])
    return int(number)


def put_question(db: Connection, conversation_number: int, question: UserMessage) -> None:
    [last] = db.execute(
        "SELECT max(number) FROM turns WHERE conversation = ?", [conversation_number]
    ).fetchone()
    number = (last or conversation_number << TURN_BITS) + 1
    db.execute(
        "INSERT INTO turns (number, id, conversation, parent, question) VALUES (?, ?, ?, ?, ?)",
        [number, question.id, conversation_number, question.parent, _json(question)],
    )


def put_delta(db: Connection, delta: ReplyDelta) -> None:
    row = db.execute("SELECT number FROM turns WHERE id = ?", [delta.turn]).fetchone()
    if row is None:  # The turn has been deleted since the write was queued.
        return
    [number] = row
    db.execute("DELETE FROM events WHERE turn = ? AND position >= ?", [number, delta.position])
    db.execute("INSERT INTO events VALUES (?, ?, ?)", [number, delta.position, _json(delta.events)])
    [[question]] = db.execute(
        "UPDATE turns SET prompts = ?, answer = ? WHERE number = ? RETURNING question",
        [_json(delta.prompts), delta.answer, number],
    )
    if delta.answer is not None:
        asked = _QUESTION.validate_json(question)
        attached = (part for item in asked.attachments for part in (item.name, item.text))
        search.index(db, number, [asked.message, delta.answer, *attached])


def delete_turns(db: Connection, turn_ids: Sequence[str]) -> None:
    query = "DELETE FROM turns WHERE id = ? RETURNING number"
    for turn_id in turn_ids:
        for [number] in db.execute(query, [turn_id]).fetchall():
            search.unindex(db, number, number)


def delete_conversation(db: Connection, conversation_id: str) -> None:
    query = "DELETE FROM conversations WHERE id = ? RETURNING number"
    for [number] in db.execute(query, [conversation_id]).fetchall():
        search.unindex(db, number << TURN_BITS, ((number + 1) << TURN_BITS) - 1)
    digest = digest_of(conversation_id)
    db.execute("INSERT OR IGNORE INTO deleted_conversations VALUES (?)", [digest])
    db.execute("INSERT OR REPLACE INTO preferences VALUES ('erasure_owed', 'true')")


def is_deleted(db: Connection, conversation_id: str) -> bool:
    """Return whether a conversation was deleted, and no import has brought it back."""
    query = "SELECT 1 FROM deleted_conversations WHERE digest = ?"
    was_deleted = db.execute(query, [digest_of(conversation_id)]).fetchone()
    return bool(was_deleted) and not conversation(db, conversation_id)


def is_erasure_owed(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM preferences WHERE name = 'erasure_owed'").fetchone())


def mark_erased(db: Connection) -> None:
    db.execute("DELETE FROM preferences WHERE name = 'erasure_owed'")


def _conversation_of(
    chat_id: str, title: str | None, active_at: str, setup: str, leaf: str | None, side_by_side: int
) -> ConversationRecord:
    active = datetime.fromisoformat(active_at)
    return ConversationRecord(
        chat_id, title, active, _SETUP.validate_json(setup), leaf, side_by_side
    )


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
