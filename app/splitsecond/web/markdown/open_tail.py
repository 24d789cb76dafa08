"""The unsettled end of a growing text, completed and parsed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it.token import Token

from splitsecond.web.markdown import unfinished
from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.blocks import block_of, elements
from splitsecond.web.markdown.parser import PARSER, html_of


@dataclass(frozen=True)
class SettledStart:
    """The settled start of a block that the open tail continues."""

    block: Block
    kind: str


@dataclass(frozen=True)
class OpenTail:
    text: str
    source: str  # This is the text with its open marks closed.
    line_starts: list[int]  # These are offsets in `source`, and include the unfinished last line.
    parsed: list[Sequence[Token]]
    blocks: list[Block]


def parse_tail(text: str, settled_start: SettledStart | None) -> OpenTail:
    decided = unfinished.without_undecided_line(text)
    tokens = PARSER.parse(decided)
    source = unfinished.completed(decided, tokens)
    if source != decided:
        tokens = PARSER.parse(source)
    parsed = list(elements(tokens))
    blocks = [block_of(tokens) for tokens in parsed]
    if settled_start:
        _join(settled_start, parsed, blocks)
    line_starts = [0, *(newline.end() for newline in re.finditer("\n", source))]
    return OpenTail(text, source, line_starts, parsed, blocks)


def _join(start: SettledStart, parsed: list[Sequence[Token]], blocks: list[Block]) -> None:
    if not parsed or parsed[0][0].type != start.kind:  # The rest became another kind of block.
        parsed.insert(0, [Token("", "", 0)])
        blocks.insert(0, start.block.with_parts([]))
    elif start.kind == "paragraph_open":
        blocks[0] = start.block.with_parts([html_of(parsed[0][1:-1])])
    else:
        blocks[0] = start.block.with_parts(blocks[0].parts)
