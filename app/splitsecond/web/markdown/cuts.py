"""A growing block is cut in two, so that the part before the cut need not be parsed again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it.token import Token

from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.fences import OPEN_FENCES
from splitsecond.web.markdown.open_tail import OpenTail, has_open_marks
from splitsecond.web.markdown.parser import LISTS, PARSER, html_of, parts_of

# A cut changes how the rest is parsed, until the reply ends and is rendered whole. So between
# each minimum and its maximum, a block is cut only at a safe place.
MIN_CODE_LINES, MAX_CODE_LINES = 8, 20
MIN_PARAGRAPH_CHARACTERS, MAX_PARAGRAPH_CHARACTERS = 400, 1200
UNDECIDED_CHARACTERS = 40

_IN_STRING_OR_COMMENT = re.compile(r'"""|\'\'\'|/\*|\*/|`')
_WORD = r"(?=[^\W_])(?!\d+[.)])"  # A line that starts like this can only be a paragraph.
_WORD_START = re.compile(rf"(?<=[ \n\u3000-\u9fff\uff00-\uffef]){_WORD}")
_ANY_LETTER = re.compile(_WORD)
_WORD_JOINER = "\u2060"  # This makes a paragraph of a line that starts with a mark.


@dataclass(frozen=True)
class Cut:
    block: Block  # The page shows this block from now on.
    settled_parts: int
    source_offset: int
    prefix: str = ""  # With this before it, the rest is parsed as more of the same block.
    open_fences: int = 0  # This many fences are open inside a block of code.


def cut_in(tail: OpenTail) -> Cut | None:
    """Find a cut in the tail's last block."""
    starts = tail.line_starts
    tokens = tail.parsed[-1]
    first_line = line_of(tokens)
    kind = tokens[0].type
    open_fences = 0
    if kind == "paragraph_open":
        return _paragraph_cut(tail, starts[first_line])
    if kind in ("fence", "code_block"):
        head_lines = 1 if kind == "fence" else 0
        count = _code_lines_to_settle(tokens[0].content.split("\n")[:-1])
        line = first_line + head_lines + count
        open_fences = tokens[0].meta.get(OPEN_FENCES, {}).get(line, 0)
        if open_fences is None:
            return None
    elif kind in (*LISTS, "table_open"):
        head_lines = 2 if kind == "table_open" else 0
        # The part that is kept has a whole first line, so it will stay a part.
        lines = [n for n in map(line_of, parts_of(tokens)) if n + 1 < len(starts)]
        if not lines:
            return None
        count = len(lines) - 1
        line = lines[-1]
    else:
        return None
    if not count:
        return None
    prefix = tail.source[starts[first_line] : starts[first_line + head_lines]]
    return Cut(tail.blocks[-1], count, starts[line], prefix, open_fences)


def line_of(tokens: Sequence[Token]) -> int:
    return (tokens[0].map or [0])[0]


def _code_lines_to_settle(lines: Sequence[str]) -> int:
    """Count the lines to settle. The lexer restarts at a cut, so avoid strings and comments."""
    if len(lines) <= MIN_CODE_LINES:
        return 0
    is_inside = len(_IN_STRING_OR_COMMENT.findall("\n".join(lines[:-1]))) % 2 == 1
    return 0 if is_inside and len(lines) <= MAX_CODE_LINES else len(lines) - 1


def _paragraph_cut(tail: OpenTail, start: int) -> Cut | None:
    source = tail.source.rstrip()
    # The marks that complete the text are no part of it, and can be many.
    written = min(len(source), len(tail.text))
    length = written - start
    if length <= MIN_PARAGRAPH_CHARACTERS:
        return None
    is_overdue = length > MAX_PARAGRAPH_CHARACTERS
    end = written - UNDECIDED_CHARACTERS
    places = (_ANY_LETTER if is_overdue else _WORD_START).finditer(source, max(start, end - 100))
    offset = max((place.start() for place in places if place.start() < end), default=0)
    if not (offset or is_overdue):
        return None
    prefix = "" if offset else _WORD_JOINER
    offset = offset or end
    text = source[start:offset].lstrip()
    if not is_overdue and ("|" in source[start:] or has_open_marks(text)):
        return None
    parts = [PARSER.renderInline(text), PARSER.renderInline(prefix + source[offset:])]
    if not is_overdue and "".join(parts) != PARSER.renderInline(text + source[offset:]):
        return None
    spans = [f"<span>{part}</span>" for part in parts]
    return Cut(Block(html_of(tail.parsed[-1][:1]), spans, "</p>"), 1, offset, prefix)
