"""Code blocks, highlighted line by line."""

import re
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import escape

from markdown_it.token import Token
from pygments import token as kinds
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from splitsecond.web.markdown.block import Block

# Past these, code stays plain: lexers are regular expressions, and run on the event loop.
MAX_CHARACTERS = 100_000
MAX_LINE = 1_000
MAX_GAP = 1_000  # of white space. C's lexer spends 9 s in one match on 8,000 blank lines
MAX_LEXING_S = 0.5  # of processor time. Many lexers backtrack on lines that repeat

_LONG_GAP = re.compile(rf"(?<!\s)\s{{{MAX_GAP + 1}}}")

_CLASSES = {
    kinds.Comment.Preproc: "keyword",
    kinds.Comment: "comment",
    kinds.Keyword: "keyword",
    kinds.Operator.Word: "keyword",
    kinds.Name.Tag: "keyword",
    kinds.String: "string",
    kinds.Generic.Inserted: "string",
    kinds.Generic.Deleted: "removed",
    kinds.Number: "number",
    kinds.Name.Attribute: "name",
    kinds.Name.Builtin: "name",
    kinds.Name.Class: "name",
    kinds.Name.Decorator: "name",
    kinds.Name.Function: "name",
}
_OPENING = (
    '<div class="code"><div class="code-bar" data-chrome><span>{language}</span>'
    '<button type="button" class="quiet" data-copy="code">Copy code</button></div>'
    '<pre tabindex="0" dir="ltr"><code>'
)


def block_of(token: Token) -> Block:
    language = token.info.split()[0][:32] if token.info.strip() else ""
    text = token.content if token.content.endswith("\n") else token.content + "\n"
    lines = [""]
    for name, piece in _runs(text, language):
        for index, fragment in enumerate(piece.split("\n")):
            if index:
                lines[-1] += "\n"
                lines.append("")
            html = escape(fragment, quote=False)
            lines[-1] += f'<span class="{name}">{html}</span>' if name and fragment else html
    opening = _OPENING.format(language=escape(language))
    return Block(opening, "span", lines[:-1] if token.content else [], "</code></pre></div>")


def _runs(text: str, language: str) -> Iterable[tuple[str, str]]:
    """The text in pieces, each with its CSS class."""
    lexer = _lexer(language.lower()) if language else None
    if not lexer or not _is_within_limits(text):
        return [("", text)]
    runs = list(_runs_in_time(text, lexer))
    read = "".join(piece for _, piece in runs)
    # A few lexers rewrite what they read, and code must be shown as it was written.
    return [*runs, ("", text[len(read) :])] if text.startswith(read) else [("", text)]


def _is_within_limits(text: str) -> bool:
    if len(text) > MAX_CHARACTERS:
        return False
    return max(map(len, text.split("\n"))) <= MAX_LINE and not _LONG_GAP.search(text)


def _runs_in_time(text: str, lexer: Lexer) -> Iterator[tuple[str, str]]:
    deadline_s = time.thread_time() + MAX_LEXING_S
    for kind, piece in lexer.get_tokens(text):
        yield _class_of(kind), piece
        if time.thread_time() > deadline_s:
            return


@lru_cache(128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, startinline=True)
    except ClassNotFound:
        return None


@lru_cache
def _class_of(kind: tuple[str, ...]) -> str:
    return next((name for family, name in _CLASSES.items() if kind[: len(family)] == family), "")
