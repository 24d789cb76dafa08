"""Full-text search over titles, messages, attachments and answers."""

import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from sqlite3 import Connection, connect

from splitsecond.store.words import BREAK, readable, searchable

# A row's number starts with its conversation's, so hits are grouped without reading any turn.
TURN_BITS = 20
MAX_HITS = 50
MAX_TERMS = 16
PURGE_PAGES = 200
MIN_PREFIX = 3  # A shorter prefix matches much of the index, which is slow.
MAX_SNIPPET_TEXT = 20_000  # Longer text is split, as snippet() is quadratic in its matches.

_MATCH_MARK = "\x01"
# If over a third of a text is breaks, its tokens are single characters, and an excerpt needs more.
_IS_UNSPACED = f"3 * length(replace(text, '{BREAK}', '')) < 2 * length(text)"
_EXCERPT = f"snippet(search, 0, ?1, ?1, '…', iif({_IS_UNSPACED}, 32, 14))"
# A segment overlaps the start of the next, so that a phrase may cross the boundary.
_SEGMENT = re.compile(r"(.{1,2000}\w{0,100})(?=(.{0,200}\w{0,100}))", re.DOTALL)


@dataclass(frozen=True)
class Hit:
    conversation: str
    title: str
    turn: str | None  # This is the latest turn that matches, or None if only the title does.
    excerpt: list[str]  # Every second piece is a match.


def index(db: Connection, number: int, texts: Iterable[str]) -> None:
    text = searchable("\n".join(texts))
    db.execute("INSERT OR REPLACE INTO search (rowid, text) VALUES (?, ?)", [number, text])


def unindex(db: Connection, first: int, last: int) -> None:
    db.execute("DELETE FROM search WHERE rowid BETWEEN ? AND ?", [first, last])


def purge_step(db: Connection, *, is_first: bool) -> bool:
    """Do one step of a full merge, and return whether more is left.

    FTS5 only marks words as deleted until the whole index is merged. A negative page count starts
    such a merge, and a positive one continues it.
    """
    before = db.total_changes
    pages = -PURGE_PAGES if is_first else PURGE_PAGES
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", [pages])
    return db.total_changes - before >= 2


def find(db: Connection, typed: str) -> list[Hit]:
    """Return the most recently active conversations whose title or one turn has every term."""
    terms = _terms(typed)
    if not (query := " ".join(terms)):
        return []
    db.execute("BEGIN")  # Both statements must see the same history.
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
        f"""SELECT rowid, iif(length(text) > {MAX_SNIPPET_TEXT}, NULL, {_EXCERPT}), text
        FROM search WHERE search MATCH ?2 AND +rowid IN (SELECT value FROM json_each(?3))""",
        [_MATCH_MARK, query, str([row[0] for row in found])],
    )
    excerpts = {hit: excerpt or _excerpt_of_long(text, terms) for hit, excerpt, text in rows}
    return [
        Hit(conversation, title, turn, readable(excerpts[hit]).split(_MATCH_MARK))
        for hit, conversation, title, turn in found
    ]


def _excerpt_of_long(text: str, terms: list[str]) -> str:
    """Return an excerpt from the segment of a long text that matches best."""
    segments = (["".join(found.groups())] for found in _SEGMENT.finditer(text))
    with closing(connect(":memory:")) as db:
        db.execute(
            """CREATE VIRTUAL TABLE search
            USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2')"""
        )
        db.executemany("INSERT INTO search VALUES (?)", segments)
        best = db.execute(
            f"SELECT {_EXCERPT} FROM search WHERE search MATCH ?2 ORDER BY rank LIMIT 1",
            [_MATCH_MARK, " OR ".join(terms)],
        ).fetchone()
    return best[0] if best else "…"


def _terms(typed: str) -> list[str]:
    """Return the terms, quoted so that none is FTS syntax. The last may match as a prefix."""
    terms = [term for term in re.findall(r'"[^"]*"|[^\s"]+', typed) if re.search(r"[^\W_]", term)]
    quoted = ['"{}"'.format(searchable(term.strip('"'))) for term in terms[:MAX_TERMS]]
    if re.search(rf"[^\W_]{{{MIN_PREFIX}}}\Z", typed):
        quoted[-1] += "*"
    return quoted
