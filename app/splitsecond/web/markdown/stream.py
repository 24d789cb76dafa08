"""Incremental Markdown. Text that can no longer change is settled, and is not parsed again."""

import math
import re
from dataclasses import dataclass, replace
from html import escape

from splitsecond.web.markdown.block import Block, before_closing_tags
from splitsecond.web.markdown.code import MAX_LINE
from splitsecond.web.markdown.cuts import UNDECIDED_CHARACTERS, Cut, cut_in, line_of
from splitsecond.web.markdown.direction import RIGHT_TO_LEFT
from splitsecond.web.markdown.open_tail import OpenTail, SettledStart, parse_tail

# Reparsing a block that cannot be cut would take quadratic time. So each character that arrives
# earns credit, and a block longer than the free length waits until there is enough to parse it.
MAX_FREE_CHARACTERS = 2_000
CREDIT_PER_CHARACTER = 20
MAX_FAST_PATH_CHARACTERS = 120  # The text is then parsed, so that it is settled and cut in time.

_NEXT_BLOCK = re.compile(rf"\n\n\S(?:.{{{UNDECIDED_CHARACTERS}}}|.*\n.*\n)")

# None of these is escaped in HTML, or can begin or end a mark once its line has a letter.
_PLAIN = r"(?:[^\W_]|[,.:?!'’\u3001\u3002\uff0c])"
_WORDS = re.compile(rf"(?: ?{_PLAIN})+")
# A mark earlier in the same word may depend on what follows, as in an address or "$n$th".
_PLAIN_LAST_WORD = re.compile(rf"(?:^|[ \u3001\u3002\uff0c])(?:(?!www){_PLAIN})++\Z", re.IGNORECASE)
_CODE = re.compile(r"[^\n\0`]+")
_CODE_LINE_END = "\n</span>"
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class Tail:
    """A tail is the blocks from `first_block` on. The first lacks its parts before `first_part`."""

    first_block: int
    first_part: int
    blocks: list[Block]


class MarkdownStream:
    def __init__(self) -> None:
        self.tail = Tail(0, 0, [])  # Only these blocks may still change.
        self._settled: list[Block] = []
        self._settled_start: SettledStart | None = None  # It belongs to the tail's first block.
        self._unsettled = ""
        self._ends_in_return = False
        self._fast_path: _FastPath | None = None
        self._credit = 0

    def blocks(self) -> list[Block]:
        return self._settled + self._whole(self.tail.blocks)

    def extend(self, text: str) -> Tail:
        """Append text. Return the updated tail, including the blocks that this call settles."""
        text = self._normalise_line_ends(text)
        self._unsettled += text
        self._credit += CREDIT_PER_CHARACTER * len(text)
        end = self._fast_path.extend(text) if self._fast_path else None
        if end is not None:
            *earlier, last = self.tail.blocks
            return self._grow_to([*earlier, last.with_end(end)])
        self._fast_path = None
        return self._parse_unsettled() if self._may_parse() else self.tail

    def _may_parse(self) -> bool:
        """Allow one parse on debt once the block seems over, so that later text does not wait."""
        if len(self._unsettled) <= max(MAX_FREE_CHARACTERS, self._credit):
            return True
        seems_over = bool(_NEXT_BLOCK.search(self._unsettled[-MAX_FREE_CHARACTERS:]))
        return seems_over and self._credit >= 0

    def _normalise_line_ends(self, text: str) -> str:
        plain = text.removeprefix("\n") if self._ends_in_return else text
        if text:
            self._ends_in_return = text.endswith("\r")
        return plain.replace("\r\n", "\n").replace("\r", "\n")

    def _parse_unsettled(self) -> Tail:
        open_tail = parse_tail(self._unsettled, self._settled_start)
        if len(self._unsettled) > MAX_FREE_CHARACTERS:
            self._credit -= len(self._unsettled)
        parsed = open_tail.parsed
        count = max((n for n in range(len(parsed)) if _is_decided(open_tail, n)), default=0)
        cut = cut_in(open_tail) if count == len(parsed) - 1 else None
        grown = self._grow_to([*open_tail.blocks[:-1], cut.block] if cut else open_tail.blocks)
        self._fast_path = None if cut or count else _fast_path_for(open_tail)
        if count:
            self._settle_blocks(count)
        if cut:
            self._settle_parts(cut, parsed[-1][0].type)
            self._unsettled = cut.prefix + self._unsettled[cut.source_offset :]
        elif count:
            self._unsettled = self._unsettled[open_tail.line_starts[line_of(parsed[count])] :]
        return grown

    def _grow_to(self, blocks: list[Block]) -> Tail:
        self.tail = Tail(self.tail.first_block, self.tail.first_part, blocks)
        return self.tail

    def _settle_blocks(self, count: int) -> None:
        self._settled += self._whole(self.tail.blocks[:count])
        self._settled_start = None
        self.tail = Tail(len(self._settled), 0, self.tail.blocks[count:])

    def _settle_parts(self, cut: Cut, kind: str) -> None:
        [block] = self.tail.blocks
        settled = self._settled_start or SettledStart(block.with_parts([]), kind)
        self._settled_start = replace(settled, open_fences=cut.open_fences)
        start = settled.block
        start.parts.extend(block.parts[: cut.settled_parts])
        rest = start.with_parts(block.parts[cut.settled_parts :])
        self.tail = Tail(len(self._settled), len(start.parts), [rest])

    def _whole(self, tail: list[Block]) -> list[Block]:
        if not self._settled_start:
            return tail
        start = self._settled_start.block
        return [start.with_parts(start.parts + tail[0].parts), *tail[1:]]


def _is_decided(open_tail: OpenTail, index: int) -> bool:
    """Return whether a block is too long to turn out to continue the block before it."""
    tokens = open_tail.parsed[index]
    line = line_of(tokens)
    if line + 2 < len(open_tail.line_starts):
        return True
    length = len(open_tail.source) - open_tail.line_starts[line]
    return length > UNDECIDED_CHARACTERS and tokens[0].type != "table_open"


@dataclass
class _FastPath:
    """Text that only lengthens the last line, as most of a reply does, needs no parsing."""

    html: str
    closing: str
    pattern: re.Pattern[str]  # Text that matches this can be appended.
    room: float

    def extend(self, text: str) -> str | None:
        """Return the last block's end with this text added, or None if that takes parsing."""
        self.room -= len(text)
        may_start_address = "www" in (self.html[-2:] + text).lower()
        may_turn_line = self.pattern is _WORDS and RIGHT_TO_LEFT.search(self.html + text)
        if self.room < 0 or may_start_address or may_turn_line or not self.pattern.fullmatch(text):
            return None
        self.html += escape(text, quote=False)
        return self.html + self.closing


def _fast_path_for(open_tail: OpenTail) -> _FastPath | None:
    if open_tail.source != open_tail.text or not open_tail.parsed:
        return None
    line = open_tail.source[open_tail.line_starts[-1] :]
    end = open_tail.blocks[-1].end
    first = open_tail.parsed[-1][0]
    # A line this long, such as a JSON answer, is not highlighted.
    if first.type == "fence" and len(line) > MAX_LINE and first.content.endswith(line):
        return _FastPath(end.removesuffix(_CODE_LINE_END), _CODE_LINE_END, _CODE, math.inf)
    ends_in_word = _PLAIN_LAST_WORD.search(line) and _LETTER.search(line)
    if not (ends_in_word and _ends_in_paragraph(open_tail)):
        return None
    html = before_closing_tags(end)
    return _FastPath(html, end[len(html) :], _WORDS, MAX_FAST_PATH_CHARACTERS)


def _ends_in_paragraph(open_tail: OpenTail) -> bool:
    tokens = open_tail.parsed[-1]
    last = next((n for n in reversed(range(len(tokens))) if tokens[n].nesting >= 0), 0)
    opening = tokens[last - 1]
    reaches_end = opening.map is not None and opening.map[1] == len(open_tail.line_starts)
    return opening.type == "paragraph_open" and reaches_end
