"""Full-text search over titles, messages, attachments and answers."""

import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from sqlite3 import Connection, connect

# A row's number starts with its conversation's, so hits are grouped without reading any turn.
TURN_BITS = 20
MAX_HITS = 50
MAX_TERMS = 16
PURGE_PAGES = 200
MIN_PREFIX = 3  # a shorter one matches much of the index, and slowly
LONG_TEXT = 20_000  # an excerpt takes SQLite the square of a text's matches, so this is cut up

_MARK, _JOINT = "\x01", "\u200b"
_EXCERPT = "snippet(search, 0, ?1, ?1, '…', 14)"
# Each is followed by the start of the next, for a phrase that crosses over.
_STRETCH = re.compile(r"(.{1,2000}\w{0,100})(?=(.{0,200}\w{0,100}))", re.DOTALL)
_CONTROLS = re.compile(r"[\x00-\x08]")
# Thai, kana and Han are written without spaces. Each character is indexed as a word, and a word
# of them is looked for as a phrase.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")


@dataclass(frozen=True)
class Hit:
    conversation: str
    title: str
    turn: str | None  # its latest that matches, or none if only the title does
    excerpt: list[str]  # every second piece is a match


def index(db: Connection, number: int, texts: Iterable[str]) -> None:
    text = _separated("\n".join(texts))
    db.execute("INSERT OR REPLACE INTO search (rowid, text) VALUES (?, ?)", [number, text])


def unindex(db: Connection, first: int, last: int) -> None:
    db.execute("DELETE FROM search WHERE rowid BETWEEN ? AND ?", [first, last])


def purge_some(db: Connection, *, afresh: bool) -> bool:
    """The index only marks deleted words as such, until all of it is merged. Says if more is left.

    FTS5 takes a negative size as the start of such a merge, and a positive one as going on with it.
    """
    before, pages = db.total_changes, -PURGE_PAGES if afresh else PURGE_PAGES
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", [pages])
    return db.total_changes - before >= 2


def find(db: Connection, typed: str) -> list[Hit]:
    """The most recently active conversations in which one turn, or the title, has every term."""
    terms = _terms(typed)
    if not (query := " ".join(terms)):
        return []
    db.execute("BEGIN")  # both statements see the same history
    found = db.execute(
        f"""SELECT hit, c.id, title, (SELECT id FROM turns WHERE number = hit)
        FROM (
            SELECT max(rowid) AS hit FROM search WHERE search MATCH ? GROUP BY rowid >> {TURN_BITS}
        ) JOIN conversations c ON c.number = hit >> {TURN_BITS}
        WHERE leaf IS NOT NULL ORDER BY active_at DESC LIMIT {MAX_HITS}""",
        [query],
    ).fetchall()
    # The "+" keeps SQLite from running the match again for each row.
    rows = db.execute(
        f"""SELECT rowid, iif(length(text) > {LONG_TEXT}, NULL, {_EXCERPT}), text FROM search
        WHERE search MATCH ?2 AND +rowid IN (SELECT value FROM json_each(?3))""",
        [_MARK, query, str([row[0] for row in found])],
    )
    excerpts = {hit: excerpt or _excerpt_of_long(text, terms) for hit, excerpt, text in rows}
    return [
        Hit(conversation, title, turn, excerpts[hit].replace(_JOINT, "").split(_MARK))
        for hit, conversation, title, turn in found
    ]


def _excerpt_of_long(text: str, terms: list[str]) -> str:
    """From the stretch of it that matches best."""
    stretches = (["".join(found.groups())] for found in _STRETCH.finditer(text))
    with closing(connect(":memory:")) as db:
        db.execute(
            """CREATE VIRTUAL TABLE search
            USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2')"""
        )
        db.executemany("INSERT INTO search VALUES (?)", stretches)
        best = db.execute(
            f"SELECT {_EXCERPT} FROM search WHERE search MATCH ?2 ORDER BY rank LIMIT 1",
            [_MARK, " OR ".join(terms)],
        ).fetchone()
    return best[0] if best else "…"


def _terms(typed: str) -> list[str]:
    """Each is quoted, so nothing that is typed is FTS syntax. The last may be unfinished."""
    terms = [term for term in re.findall(r'"[^"]*"|[^\s"]+', typed) if re.search(r"[^\W_]", term)]
    quoted = ['"{}"'.format(_separated(term.strip('"'))) for term in terms[:MAX_TERMS]]
    if re.search(rf"[^\W_]{{{MIN_PREFIX}}}\Z", typed):
        quoted[-1] += "*"
    return quoted


def _separated(text: str) -> str:
    return _UNSPACED.sub(rf"{_JOINT}\g<0>{_JOINT}", _CONTROLS.sub(" ", text))
