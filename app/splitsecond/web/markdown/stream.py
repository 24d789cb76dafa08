"""Markdown that grows. What can no longer change is settled, and only the rest is parsed again."""

import math
import re
from dataclasses import dataclass
from html import escape

from splitsecond.web.markdown.block import Block, before_closing_tags
from splitsecond.web.markdown.code import MAX_LINE
from splitsecond.web.markdown.cuts import UNDECIDED_CHARACTERS, cut_in, line_of
from splitsecond.web.markdown.open_tail import Begun, OpenTail, parse_tail

FREE_CHARACTERS = 2_000
PARSED_PER_CHARACTER = 20

_NEXT_BLOCK = re.compile(rf"\n\n\S(?:.{{{UNDECIDED_CHARACTERS}}}|.*\n.*\n)")


MAX_CHARACTERS = 120  # then the text is parsed, so that it is settled and cut in good time

# None of these is escaped in HTML, or can begin or end a mark once its line has a letter.
_PLAIN = r"(?:[^\W_]|[,.:?!'’\u3001\u3002\uff0c])"
_WORDS = re.compile(rf"(?: ?{_PLAIN})+")
_CODE = re.compile(r"[^\n\0`]+")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class Tail:
    """The blocks from number `first_block` on. The first lacks its parts before `first_part`."""

    first_block: int
    first_part: int
    blocks: list[Block]


class MarkdownStream:
    def __init__(self) -> None:
        self.tail = Tail(0, 0, [])  # all that may still change
        self._settled: list[Block] = []
        self._begun: Begun | None = None  # of the tail's first block
        self._rest = ""
        self._ends_in_return = False
        self._shortcut: PlainEnd | None = None
        self._budget = Budget()

    def blocks(self) -> list[Block]:
        return self._settled + self._whole(self.tail.blocks)

    def extend(self, text: str) -> Tail:
        """Gives what has become of the tail as it was."""
        text = self._with_plain_line_ends(text)
        self._rest += text
        self._budget.earn(text)
        if self._shortcut and (end := self._shortcut.extend(text)) is not None:
            *earlier, last = self.tail.blocks
            return self._grow_to([*earlier, last.with_end(end)])
        self._shortcut = None
        return self._parse_rest() if self._budget.allows(self._rest) else self.tail

    def _with_plain_line_ends(self, text: str) -> str:
        plain = text.removeprefix("\n") if self._ends_in_return else text
        self._ends_in_return = text.endswith("\r") if text else self._ends_in_return
        return plain.replace("\r\n", "\n").replace("\r", "\n")

    def _parse_rest(self) -> Tail:
        draft = parse_tail(self._rest, self._begun)
        self._budget.spend_on(draft)
        parsed = draft.parsed
        count = max((n for n in range(len(parsed)) if _is_decided(draft, n)), default=0)
        cut = cut_in(draft) if count == len(parsed) - 1 else None
        grown = self._grow_to([*draft.blocks[:-1], cut.block] if cut else draft.blocks)
        self._shortcut = None if cut or count else plain_end(draft)
        if count:
            self._settle_blocks(count)
        if cut:
            self._settle_parts(cut.count, parsed[-1][0].type)
            self._rest = cut.primer + self._rest[cut.offset :]
        elif count:
            self._rest = self._rest[draft.starts[line_of(parsed[count])] :]
        return grown

    def _grow_to(self, blocks: list[Block]) -> Tail:
        self.tail = Tail(self.tail.first_block, self.tail.first_part, blocks)
        return self.tail

    def _settle_blocks(self, count: int) -> None:
        self._settled += self._whole(self.tail.blocks[:count])
        self._begun = None
        self.tail = Tail(len(self._settled), 0, self.tail.blocks[count:])

    def _settle_parts(self, count: int, kind: str) -> None:
        [block] = self.tail.blocks
        self._begun = self._begun or Begun(block.with_parts([]), kind)
        begun = self._begun.block
        begun.parts.extend(block.parts[:count])
        rest = begun.with_parts(block.parts[count:])
        self.tail = Tail(len(self._settled), len(begun.parts), [rest])

    def _whole(self, tail: list[Block]) -> list[Block]:
        if not self._begun:
            return tail
        begun = self._begun.block
        return [begun.with_parts(begun.parts + tail[0].parts), *tail[1:]]


def _is_decided(draft: OpenTail, index: int) -> bool:
    """Until then, a block may still turn out to continue the one before it."""
    tokens = draft.parsed[index]
    if (line := line_of(tokens)) + 2 < len(draft.starts):
        return True
    length = len(draft.source) - draft.starts[line]
    return length > UNDECIDED_CHARACTERS and tokens[0].type != "table_open"


class Budget:
    def __init__(self) -> None:
        self._paid_for = 0

    def earn(self, text: str) -> None:
        self._paid_for += PARSED_PER_CHARACTER * len(text)

    def allows(self, text: str) -> bool:
        """Once the block seems to be over, one parse may be owed: what follows must not wait."""
        if _cost_of(text) <= max(0, self._paid_for):
            return True
        return self._paid_for >= 0 and bool(_NEXT_BLOCK.search(text[-FREE_CHARACTERS:]))

    def spend_on(self, draft: OpenTail) -> None:
        self._paid_for -= _cost_of(draft.text)


def _cost_of(text: str) -> int:
    return len(text) if len(text) > FREE_CHARACTERS else 0


@dataclass
class PlainEnd:
    html: str
    closing: str
    pattern: re.Pattern[str]  # Text that matches this can be appended.
    room: float

    def extend(self, text: str) -> str | None:
        """The end of the last block with this text added, or `None` if that takes parsing."""
        self.room -= len(text)
        if self.room < 0 or not self.pattern.fullmatch(text):
            return None
        self.html += escape(text, quote=False)
        return self.html + self.closing


def plain_end(draft: OpenTail) -> PlainEnd | None:
    if draft.source != draft.text or not draft.parsed:
        return None
    line = draft.source[draft.starts[-1] :]
    end = draft.blocks[-1].end
    first = draft.parsed[-1][0]
    # A line this long, such as a JSON answer, is not highlighted.
    if first.type == "fence" and len(line) > MAX_LINE and first.content.endswith(line):
        return PlainEnd(end.removesuffix("\n"), "\n", _CODE, math.inf)
    ends_in_word = _WORDS.match(line[-1:]) and _LETTER.search(line)
    if not (ends_in_word and _ends_in_paragraph(draft)):
        return None
    html = before_closing_tags(end)
    return PlainEnd(html, end[len(html) :], _WORDS, MAX_CHARACTERS)


def _ends_in_paragraph(draft: OpenTail) -> bool:
    """One that starts with a bracket may yet turn out to define a link."""
    tokens = draft.parsed[-1]
    last = next((n for n in reversed(range(len(tokens))) if tokens[n].nesting >= 0), 0)
    opening, inline = tokens[last - 1], tokens[last]
    reaches_end = opening.map is not None and opening.map[1] == len(draft.starts)
    return opening.type == "paragraph_open" and reaches_end and not inline.content.startswith("[")
