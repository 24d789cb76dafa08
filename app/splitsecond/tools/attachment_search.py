"""The tool that finds the passages of a conversation's attachments that best match a query.

Each call indexes the files afresh, on a thread, so nothing is kept of a chat that has been deleted.
"""

import asyncio
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from splitsecond.protocol.request import Tool
from splitsecond.store.records import Attachment
from splitsecond.store.words import UNSPACED, UNSPACED_RUN, composed, searchable
from splitsecond.tools.registered_tool import Parameter, RegisteredTool, ToolContext, ToolError

MAX_PASSAGES = 3
PASSAGE_CHARACTERS = 500

_QUERY = Parameter("query", "The words to look for", 120)
_WORD = re.compile(rf'[^\s"\x00{UNSPACED}]+')
_BREAKS = ("\n\n", "\n", ". ", "。", " ")  # The best come first.


class _Passage(NamedTuple):
    name: str
    line: int
    text: str

    def __str__(self) -> str:
        last = self.line + self.text.count("\n")
        lines = f"line {last}" if last == self.line else f"lines {self.line}-{last}"
        return f"{self.name}, {lines}:\n{self.text}"


async def _search(arguments: dict[str, Any], context: ToolContext) -> str:
    query = _QUERY.read(arguments)
    files = [file for file in dict.fromkeys(context.attachments) if file.text]
    if not files:
        raise ToolError("This conversation has no attached text to search.")
    abandoned = threading.Event()
    try:
        best = await asyncio.to_thread(_best_passages, files, query, abandoned)
    finally:
        abandoned.set()
    names = ", ".join(dict.fromkeys(file.name for file in files))
    return "\n\n".join(map(str, best)) or f"Nothing matches in {names}. Try other words."


def _best_passages(
    files: Sequence[Attachment], query: str, abandoned: threading.Event
) -> list[_Passage]:
    passages = (passage for file in files for passage in _passages(file))
    rows = (
        (searchable(passage.name), searchable(passage.text), *passage)
        for passage in takewhile(lambda _: not abandoned.is_set(), passages)
    )
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(
            """CREATE VIRTUAL TABLE passages USING fts5(
                name_words, words, name UNINDEXED, line UNINDEXED, text UNINDEXED,
                tokenize = 'porter unicode61 remove_diacritics 2')"""
        )
        db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", rows)
        # A file's name counts for little, since all its passages share it.
        found = db.execute(
            """SELECT name, line, text FROM passages WHERE passages MATCH ?
            ORDER BY bm25(passages, 0.1), rowid LIMIT ?""",
            [_fts_query(composed(query)), MAX_PASSAGES],
        )
        return [_Passage(*row) for row in found]


def _passages(file: Attachment) -> Iterator[_Passage]:
    start = 0
    line = 1
    while start < len(file.text):
        piece = file.text[start : start + PASSAGE_CHARACTERS]
        if start + len(piece) < len(file.text):
            piece = _up_to_a_break(piece)
        if text := piece.strip():
            yield _Passage(file.name, line + piece.count("\n", 0, piece.index(text)), text)
        start += len(piece)
        line += piece.count("\n")


def _up_to_a_break(piece: str) -> str:
    for mark in _BREAKS:
        at = piece.rfind(mark, len(piece) // 3)
        if at >= 0:
            return piece[: at + len(mark)]
    return piece


def _fts_query(query: str) -> str:
    """Return an FTS query for any of the terms. Each is quoted, so none is read as FTS syntax."""
    words = _WORD.findall(query)
    # "max_tokens" is best found whole, and otherwise in parts.
    parts = [part for word in words for part in re.split(r"[!-/:-@\[-`{-~]", word)]
    # Where nothing shows the ends of words, each pair of neighbouring characters is a term.
    runs = UNSPACED_RUN.findall(query)
    pairs = [" ".join(pair) for run in runs for pair in [*pairwise(run)] or [run]]
    return " OR ".join(f'"{term}"' for term in dict.fromkeys([*words, *parts, *pairs, ""]))


SEARCH = RegisteredTool(
    Tool("search_attachments", "Search the files attached to this chat.", _QUERY.schema), _search
)
