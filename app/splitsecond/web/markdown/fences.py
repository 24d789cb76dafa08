"""Code blocks inside code blocks. Models nest fences without making the outer one longer."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, fence

from splitsecond.web.markdown.lines import GROWING, line_text, mark_as_text

OPEN_FENCES = "open_fences"  # This key of `env` counts the inner fences that were open at a cut.

_FENCE = re.compile(r"(`{3,}+|~{3,}+)\s*+([^`\s]*+)[^`]*")
_MARKDOWN = ("markdown", "md", "mdx")
_INTRODUCES_CODE = re.compile(r"|#.*|.*[:\uff1a]\**")


def plugin(parser: MarkdownIt) -> None:
    parser.block.ruler.at("fence", _fence, {"alt": ["paragraph", "blockquote", "list"]})


def _fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_fence = fence(state, start, end, True)
    if silent or not is_fence:
        return is_fence
    depths, is_closed = _scan(state, start, end)
    if not (is_closed or state.env.get(GROWING)):
        # The fences do not balance, so a guess was wrong. Guessing on would take quadratic time.
        state.env["is_unbalanced"] = True
        depths, _ = _scan(state, start, end)
    mark_as_text(state, depths)
    fence(state, start, end, False)
    state.tokens[-1].meta[OPEN_FENCES] = depths
    return True


def _scan(state: StateBlock, start: int, end: int) -> tuple[dict[int, int | None], bool]:
    """Return how many inner fences are open at each line, and whether the outer one is closed.

    A line that is itself an inner fence has None, since the block cannot be cut there.
    """
    outer = _FENCE.match(line_text(state, start))
    assert outer
    is_markdown = outer[2].lower() in _MARKDOWN
    may_guess = not state.env.get("is_unbalanced")
    depths: dict[int, int | None] = {}
    depth = 0 if start else state.env.get(OPEN_FENCES, 0)
    for number in range(start + 1, end):
        line = line_text(state, number)
        if line and state.sCount[number] < state.blkIndent:
            break
        inner = _FENCE.fullmatch(line)
        if not inner or not inner[1].startswith(outer[1]) or state.is_code_block(number):
            if depth:
                depths[number] = depth
            continue
        if inner[2]:
            # The same language again means that the model forgot to close the first block.
            if is_markdown or (may_guess and inner[2] != outer[2]):
                depth += 1
        elif depth:
            depth -= 1
        elif is_markdown and may_guess and _seems_to_open(state, number, end):
            depth += 1
        else:
            return depths, True
        depths[number] = None
    return depths, False


def _seems_to_open(state: StateBlock, number: int, end: int) -> bool:
    """Return whether a fence without a language has an introduction above it, and code below."""
    has_code = number + 1 < end and not state.isEmpty(number + 1)
    return has_code and bool(_INTRODUCES_CODE.fullmatch(line_text(state, number - 1)))
