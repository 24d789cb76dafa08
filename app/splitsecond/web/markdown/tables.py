"""Table rows that keep every cell, and the pipes and line breaks inside their cells."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token

from splitsecond.web.markdown import maths
from splitsecond.web.markdown.lines import line_text

_CODE_SPAN = r"(?<!`)(?P<ticks>`++).+?(?<!`)(?P=ticks)(?!`)"
_PIPE = re.compile(r"(?<!\\)\|")
_CELL_MARK = re.compile(rf"{_CODE_SPAN}|\\[(\[|]|[$|]")
# A tag with no text against it, at the start or the end of a cell, is more likely the subject.
_CODE_OR_BREAK = re.compile(
    rf"{_CODE_SPAN}|(?<=\S)(?: +(?=<br ?/?> *\S))?(?P<tag><br ?/?>) *", re.IGNORECASE
)


def plugin(parser: MarkdownIt) -> None:
    parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})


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
            state.tokens += [*_refilled(row, line_text(state, token.map[0])), closing]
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
        # In a formula, a pair of escaped pipes is a norm, and one alone is a condition's bar.
        is_condition = cell.count("\\|") == 1 and "KL" not in cell
        text = cell.replace("\\|", "|") if is_condition else cell
        inline.content = _CODE_OR_BREAK.sub(_replacement, text)
    return row


def _replacement(found: re.Match[str]) -> str:
    """Break the line at a tag, or unescape the pipes in code."""
    return "\n" if found["tag"] else found[0].replace("\\|", "|")


def _cells(line: str, pipes: list[int]) -> list[str]:
    edges = zip([-1, *pipes], [*pipes, len(line)], strict=True)
    cells = [line[left + 1 : right] for left, right in edges]
    inner = cells[0 if cells[0] else 1 : None if cells[-1] else -1]
    return [cell.strip() for cell in inner]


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
