"""Code blocks, highlighted line by line.

Lexers are slow, and a match of their regular expressions cannot be interrupted. So only the start
of a text's code is highlighted on the event loop, and `highlighter.py` does the rest in a child.
"""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from html import escape

from markdown_it.token import Token
from pygments import token as kinds
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from splitsecond.web.markdown.block import Block

MAX_INLINE_CHARACTERS = 4_000
MAX_INLINE_LINES = 300  # This is for each block, as some lexers take quadratic time.
MAX_INLINE_GAP = 100
MAX_LEXING_S = 0.2  # This is CPU time. Many lexers backtrack on lines that repeat.

# Past any of these limits, code stays plain.
MAX_CHARACTERS = 100_000
MAX_LINE = 1_000
MAX_GAP = 1_000  # This limits white space, as C's lexer spends 9 s on 8,000 blank lines.

StyledText = tuple[str, str]  # This pairs a CSS class with the text that has it.

_LONG_GAP = re.compile(rf"(?<!\s)\s{{{MAX_GAP + 1}}}")
_INLINE_GAP = re.compile(rf"(?<!\s)\s{{{MAX_INLINE_GAP + 1}}}")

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
    '<div class="code"><div class="code-bar" data-chrome><span>{info}</span>'
    '<button type="button" class="quiet" data-copy="code">Copy code</button></div>'
    '<pre tabindex="0" dir="ltr"><code{mark}>'
)


def allot_highlighting(tokens: Iterable[Token]) -> None:
    """Note in each code block of one text how much of it may be highlighted on the event loop."""
    characters = MAX_INLINE_CHARACTERS
    for token in tokens:
        if token.type in ("fence", "code_block"):
            token.meta["inline_characters"] = characters
            characters = max(0, characters - len(token.content))


def block_of(token: Token) -> Block:
    """Render code. A partly highlighted block is marked, so that the page asks for the rest."""
    language = token.info.split()[0][:32] if token.info.strip() else ""
    text = token.content if token.content.endswith("\n") else token.content + "\n"
    start = _inline_start(text[: token.meta["inline_characters"]])
    lexer = _lexer_for(text, language)
    runs = _runs(start, lexer, MAX_LEXING_S) if lexer and start else []
    rest = text[sum(len(piece) for _, piece in runs) :]
    mark = f' data-highlight="{escape(language)}"' if lexer and rest else ""
    lines = _lines([*runs, ("", rest)]) if token.content else []
    opening = _OPENING.format(info=escape(token.info.strip()), mark=mark)
    return Block(opening, [f"<span>{line}</span>" for line in lines], "</code></pre></div>")


def highlighted_lines(text: str, language: str, max_s: float) -> list[str]:
    """Return each line's HTML, highlighted as far as the time limit allows."""
    lexer = _lexer_for(text, language)
    runs = _runs(text, lexer, max_s) if lexer else []
    return _lines([*runs, ("", text[sum(len(piece) for _, piece in runs) :])])


def _inline_start(text: str) -> str:
    """Return the whole lines at the start of the text that are quick to lex."""
    before_gap = _INLINE_GAP.split(text, 1)[0]
    lines = before_gap.split("\n", MAX_INLINE_LINES)[:-1]
    return "".join(f"{line}\n" for line in lines)


def _lines(runs: Iterable[StyledText]) -> list[str]:
    lines = [""]
    for name, piece in runs:
        for index, fragment in enumerate(piece.split("\n")):
            if index:
                lines[-1] += "\n"
                lines.append("")
            html = escape(fragment, quote=False)
            lines[-1] += f'<span class="{name}">{html}</span>' if name and fragment else html
    return lines[:-1]


def _runs(text: str, lexer: Lexer, max_s: float) -> list[StyledText]:
    """Lex as much of the start of the text as the time limit allows."""
    runs = []
    deadline_s = time.thread_time() + max_s
    with suppress(RecursionError):  # Markdown's lexer calls itself for each nested fence.
        for kind, piece in lexer.get_tokens(text):
            runs.append((_class_of(kind), piece))
            if time.thread_time() > deadline_s:
                break
    # A few lexers rewrite what they read, and code must be shown as it was written.
    return runs if text.startswith("".join(piece for _, piece in runs)) else []


def _lexer_for(text: str, language: str) -> Lexer | None:
    if not language or len(text) > MAX_CHARACTERS:
        return None
    if max(map(len, text.split("\n"))) > MAX_LINE or _LONG_GAP.search(text):
        return None
    return _lexer(language.lower())


@lru_cache(128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, startinline=True)
    except ClassNotFound:
        return None


@lru_cache
def _class_of(kind: tuple[str, ...]) -> str:
    return next((name for family, name in _CLASSES.items() if kind[: len(family)] == family), "")
