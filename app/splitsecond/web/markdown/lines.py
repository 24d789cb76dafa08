"""The source's lines, as block rules need them."""

from collections.abc import Iterable

from markdown_it.rules_block import StateBlock

GROWING = "is_growing"  # This key of the parser's `env` says that more text may follow.


def line_text(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()


def mark_as_text(state: StateBlock, numbers: Iterable[int]) -> None:
    """Let these lines end no block. The parser sees no mark in a line that it takes as indented."""
    for number in numbers:
        state.sCount[number] = state.blkIndent + 4
