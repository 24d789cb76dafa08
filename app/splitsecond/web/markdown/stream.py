"""Markdown that grows. What can no longer change is settled, and only the rest is parsed again."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it.token import Token

from splitsecond.web.markdown import unfinished
from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.blocks import block_of, elements
from splitsecond.web.markdown.cuts import UNDECIDED_CHARACTERS, cut_in, line_of
from splitsecond.web.markdown.parser import PARSER, html_of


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
        self._begun: Block | None = None  # the settled start of the tail's first block
        self._begun_kind = ""
        self._rest = ""

    def blocks(self) -> list[Block]:
        return self._settled + self._whole(self.tail.blocks)

    def extend(self, text: str) -> Tail:
        """Gives what has become of the tail as it was."""
        self._rest += text
        source, parsed = self._parse()
        blocks = [block_of(tokens) for tokens in parsed]
        if self._begun:
            self._join_begun(self._begun, parsed, blocks)

        starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", source))]
        decided = (n for n, tokens in enumerate(parsed) if _is_decided(tokens, source, starts))
        count = max(decided, default=0)
        cut = cut_in(source, starts, parsed[-1], blocks[-1]) if count == len(parsed) - 1 else None
        if cut:
            blocks[-1] = cut.block
        grown = self.tail = dataclasses.replace(self.tail, blocks=blocks)
        if count:
            self._settle_blocks(count)
        if cut:
            self._settle_parts(cut.count, parsed[-1][0].type)
            self._rest = cut.primer + self._rest[cut.offset :]
        elif count:
            self._rest = self._rest[starts[line_of(parsed[count])] :]
        return grown

    def _parse(self) -> tuple[str, list[Sequence[Token]]]:
        source = unfinished.without_undecided_line(self._rest)
        tokens = PARSER.parse(source)
        if (completed := unfinished.completed(source, tokens)) != source:
            tokens = PARSER.parse(completed)
        return completed, list(elements(tokens))

    def _join_begun(self, begun: Block, parsed: list[Sequence[Token]], blocks: list[Block]) -> None:
        if not parsed or parsed[0][0].type != self._begun_kind:  # the rest became something else
            parsed.insert(0, [Token("", "", 0)])
            blocks.insert(0, _with(begun, []))
        elif self._begun_kind == "paragraph_open":
            blocks[0] = _with(begun, [html_of(parsed[0][1:-1])])
        else:
            blocks[0] = _with(begun, blocks[0].parts)

    def _settle_blocks(self, count: int) -> None:
        self._settled += self._whole(self.tail.blocks[:count])
        self._begun = None
        self.tail = Tail(len(self._settled), 0, self.tail.blocks[count:])

    def _settle_parts(self, count: int, kind: str) -> None:
        [block] = self.tail.blocks
        self._begun, self._begun_kind = self._begun or _with(block, []), kind
        self._begun.parts.extend(block.parts[:count])
        rest = _with(self._begun, block.parts[count:])
        self.tail = Tail(len(self._settled), len(self._begun.parts), [rest])

    def _whole(self, tail: list[Block]) -> list[Block]:
        if not self._begun:
            return tail
        return [_with(self._begun, self._begun.parts + tail[0].parts), *tail[1:]]


def _is_decided(tokens: Sequence[Token], source: str, starts: Sequence[int]) -> bool:
    """Until then, a block may still turn out to continue the one before it."""
    line = line_of(tokens)
    if line + 2 < len(starts):
        return True
    return len(source) - starts[line] > UNDECIDED_CHARACTERS and tokens[0].type != "table_open"


def _with(block: Block, parts: list[str]) -> Block:
    return dataclasses.replace(block, parts=parts)
