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
class Begun:
    """The settled start of a block that the text goes on with."""

    block: Block
    kind: str


@dataclass(frozen=True)
class OpenTail:
    text: str
    source: str  # the text as completed
    starts: list[int]  # of each line of `source`, the unfinished last one too
    parsed: list[Sequence[Token]]
    blocks: list[Block]


def parse_tail(text: str, begun: Begun | None) -> OpenTail:
    decided = unfinished.without_undecided_line(text)
    tokens = PARSER.parse(decided)
    if (source := unfinished.completed(decided, tokens)) != decided:
        tokens = PARSER.parse(source)
    parsed = list(elements(tokens))
    blocks = [block_of(tokens) for tokens in parsed]
    if begun:
        _join(begun, parsed, blocks)
    return OpenTail(text, source, line_starts(source), parsed, blocks)


def line_starts(text: str) -> list[int]:
    return [0, *(end.end() for end in re.finditer("\n", text))]


def _join(begun: Begun, parsed: list[Sequence[Token]], blocks: list[Block]) -> None:
    if not parsed or parsed[0][0].type != begun.kind:  # the rest became something else
        parsed.insert(0, [Token("", "", 0)])
        blocks.insert(0, begun.block.with_parts([]))
    elif begun.kind == "paragraph_open":
        blocks[0] = begun.block.with_parts([html_of(parsed[0][1:-1])])
    else:
        blocks[0] = begun.block.with_parts(blocks[0].parts)
