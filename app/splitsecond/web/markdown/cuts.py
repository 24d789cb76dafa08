"""Where the block that is being written can be cut, so that its start need not be parsed again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it.token import Token

from splitsecond.web.markdown import blocks, unfinished
from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.open_tail import OpenTail
from splitsecond.web.markdown.parser import PARSER

# A cut changes how the rest is read, until the reply ends and is rendered whole. So it waits
# for a good place, up to the second of each pair.
CODE_LINES, MAX_CODE_LINES = 8, 20
PARAGRAPH_CHARACTERS, MAX_PARAGRAPH_CHARACTERS = 400, 1200
UNDECIDED_CHARACTERS = 40

_IN_STRING_OR_COMMENT = re.compile(r'"""|\'\'\'|/\*|\*/|`')
_WORD = r"(?=[^\W_])(?!\d+[.)])"  # a line that starts like this can only be a paragraph
_WORD_START = re.compile(rf"(?<=[ \n\u3000-\u9fff\uff00-\uffef]){_WORD}")
_ANY_LETTER = re.compile(_WORD)
_INVISIBLE = "\u2060"  # makes a paragraph of a line that starts with a mark


@dataclass(frozen=True)
class Cut:
    block: Block  # as it is shown from now on
    count: int  # of its parts that are before the cut
    offset: int  # in the source
    primer: str = ""  # put before the rest, it has that parsed as more of the same block


def cut_in(draft: OpenTail) -> Cut | None:
    """In its last block."""
    starts, tokens = draft.starts, draft.parsed[-1]
    first_line = line_of(tokens)
    kind, head_lines = tokens[0].type, 0
    if kind == "paragraph_open":
        return _paragraph_cut(draft, starts[first_line])
    if kind in ("fence", "code_block"):
        head_lines = 1 if kind == "fence" else 0
        count = _code_lines_to_settle(tokens[0].content.split("\n")[:-1])
        line = first_line + head_lines + count
    elif kind in (*blocks.LISTS, "table_open"):
        head_lines = 2 if kind == "table_open" else 0
        # The part that is kept has a whole first line, so it will stay a part.
        lines = [n for n in map(line_of, blocks.parts_of(tokens)) if n + 1 < len(starts)]
        count, line = (len(lines) - 1, lines[-1]) if lines else (0, 0)
    else:
        return None
    if not count:
        return None
    primer = draft.source[starts[first_line] : starts[first_line + head_lines]]
    return Cut(draft.blocks[-1], count, starts[line], primer)


def line_of(tokens: Sequence[Token]) -> int:
    return (tokens[0].map or [0])[0]


def _code_lines_to_settle(lines: Sequence[str]) -> int:
    """The lexer starts afresh at a cut, which a string or comment of many lines would confuse."""
    if len(lines) <= CODE_LINES:
        return 0
    is_inside = len(_IN_STRING_OR_COMMENT.findall("\n".join(lines[:-1]))) % 2
    return 0 if is_inside and len(lines) <= MAX_CODE_LINES else len(lines) - 1


def _paragraph_cut(draft: OpenTail, start: int) -> Cut | None:
    source = draft.source.rstrip()
    # The marks that complete the text are no part of it, and can be many.
    written = min(len(source), len(draft.text))
    if (length := written - start) <= PARAGRAPH_CHARACTERS:
        return None
    is_overdue = length > MAX_PARAGRAPH_CHARACTERS
    end = written - UNDECIDED_CHARACTERS
    places = (_ANY_LETTER if is_overdue else _WORD_START).finditer(source, max(start, end - 100))
    offset = max((place.start() for place in places if place.start() < end), default=0)
    if not (offset or is_overdue):
        return None
    offset, primer = (offset, "") if offset else (end, _INVISIBLE)
    text = source[start:offset].lstrip()
    if not is_overdue and ("|" in source[start:] or unfinished.has_open_marks(text)):
        return None
    parts = [PARSER.renderInline(text), PARSER.renderInline(primer + source[offset:])]
    return Cut(Block("<p>", "span", parts, "</p>"), 1, offset, primer)
