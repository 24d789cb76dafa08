"""Block rules that depart from CommonMark, where it would lose or change what a model wrote."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote, fence, paragraph, table
from markdown_it.token import Token

from splitsecond.web.markdown import maths

MAX_NESTING = 24  # This must be below the parser's own limit, past which it drops the text.

_NOT_A_QUOTE = re.compile(r">(?:[\d=]|>> )")  # These are comparisons, and Python's prompt.
_FENCE = re.compile(r"(`{3,}+|~{3,}+)\s*([^`\s]*)[^`]*")
_MARKDOWN = ("markdown", "md", "mdx")
_INTRODUCES_CODE = re.compile(r"|#.*|.*[:\uff1a]\**")

_CODE_SPAN = r"(?<!`)(?P<ticks>`++).+?(?<!`)(?P=ticks)(?!`)"
_PIPE = re.compile(r"(?<!\\)\|")
_CELL_MARK = re.compile(rf"{_CODE_SPAN}|\\[(\[|]|[$|]")
# A tag that starts or ends its cell breaks no line, so the cell is more likely about the tag.
_BREAK_TAG = re.compile(rf"{_CODE_SPAN}|(?<=\S) *(?P<tag><br ?/?>)(?= *\S) *", re.IGNORECASE)


def plugin(parser: MarkdownIt) -> None:
    rules = parser.block.ruler
    interrupts = ["paragraph", "blockquote", "list"]
    rules.at("fence", _fence, {"alt": interrupts})
    rules.at("blockquote", _quote, {"alt": interrupts})
    rules.at("table", _table, {"alt": ["paragraph"]})
    rules.before("table", "too_deep", _too_deep)


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level >= MAX_NESTING and paragraph(state, start, end, silent)


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_text = _NOT_A_QUOTE.match(state.src, state.bMarks[start] + state.tShift[start])
    return not is_text and blockquote(state, start, end, silent)


def _fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a code block. Models nest fences without making the outer one longer."""
    is_fence = fence(state, start, end, True)
    if silent or not is_fence:
        return is_fence
    inner_lines = _inner_fence_lines(state, start, end)
    # The parser takes a line that is indented by four for no fence, and reads its text unchanged.
    for number in inner_lines:
        state.sCount[number] += 4
    fence(state, start, end, False)
    for number in inner_lines:
        state.sCount[number] -= 4
    state.tokens[-1].meta["inner_lines"] = inner_lines
    return True


def _inner_fence_lines(state: StateBlock, start: int, end: int) -> list[int]:
    """Return the numbers of the lines that belong to fences inside this one, in order."""
    outer = _FENCE.match(maths.line_text(state, start))
    assert outer
    is_markdown = outer[2].lower() in _MARKDOWN
    lines = []
    depth = 0
    for number in range(start + 1, end):
        line = maths.line_text(state, number)
        if line and state.sCount[number] < state.blkIndent:
            break
        inner = _FENCE.fullmatch(line)
        if inner and inner[1].startswith(outer[1]) and not state.is_code_block(number):
            if inner[2]:
                # The same language again means that the model forgot to close the first block.
                depth += 1 if is_markdown or inner[2] != outer[2] else 0
            elif depth:
                depth -= 1
            elif is_markdown and _seems_to_open(state, number, end):
                depth += 1
            else:
                break
            lines.append(number)
        elif depth:
            lines.append(number)
    return lines


def _seems_to_open(state: StateBlock, number: int, end: int) -> bool:
    """Return whether a fence without a language has an introduction above it, and code below."""
    has_code = number + 1 < end and not state.isEmpty(number + 1)
    return has_code and bool(_INTRODUCES_CODE.fullmatch(maths.line_text(state, number - 1)))


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a table, and then split its rows again, since the parser drops surplus cells."""
    first = len(state.tokens)
    is_table = table(state, start, end, silent)
    if silent or not is_table:
        return is_table
    tokens = iter(state.tokens[first:])
    del state.tokens[first:]
    for token in tokens:
        state.tokens.append(token)
        if token.type == "tr_open" and token.map:
            row = []
            while (closing := next(tokens)).type != "tr_close":
                row.append(closing)
            state.tokens += [*_refilled(row, maths.line_text(state, token.map[0])), closing]
    return True


def _refilled(row: list[Token], line: str) -> list[Token]:
    """Put a line's cells in a row's tokens. Each cell has an opening, a text and a closing."""
    columns = len(row) // 3
    cells = _cells(line, [pipe.start() for pipe in _PIPE.finditer(line)])
    if len(cells) > columns:
        cells = _cells(line, _pipes_outside_spans(line))
    for _ in range(len(cells) - columns):
        row += [token.copy(attrs={}, children=[]) for token in row[:3]]
    for inline, cell in zip(row[1::3], cells + [""] * (columns - len(cells)), strict=True):
        inline.content = _BREAK_TAG.sub(lambda found: "\n" if found["tag"] else found[0], cell)
    return row


def _cells(line: str, pipes: list[int]) -> list[str]:
    edges = zip([-1, *pipes], [*pipes, len(line)], strict=True)
    cells = [line[left + 1 : right] for left, right in edges]
    inner = cells[0 if cells[0] else 1 : None if cells[-1] else -1]
    return [cell.strip().replace("\\|", "|") for cell in inner]


def _pipes_outside_spans(line: str) -> list[int]:
    """Find the pipes that are neither in code nor in a formula."""
    pipes = []
    position = 0
    while mark := _CELL_MARK.search(line, position):
        if mark[0] == "|":
            pipes.append(mark.start())
        formula = maths.formula_at(line, mark.start(), len(line))
        position = (formula or mark).end()
    return pipes
