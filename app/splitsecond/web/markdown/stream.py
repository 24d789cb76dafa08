"""Markdown that grows. What can no longer change is settled, and only the rest is parsed again."""

from dataclasses import dataclass

from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.budget import Budget
from splitsecond.web.markdown.cuts import UNDECIDED_CHARACTERS, cut_in, line_of
from splitsecond.web.markdown.open_tail import Begun, OpenTail, parse_tail
from splitsecond.web.markdown.plain import PlainEnd, plain_end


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
