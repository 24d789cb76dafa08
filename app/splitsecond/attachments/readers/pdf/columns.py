"""The columns of a table without rules, and the cells that they give each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from splitsecond.attachments.readers.pdf.bidi import is_mostly_rtl
from splitsecond.attachments.readers.pdf.geometry import Box, Cell, Line, bounds, stack
from splitsecond.attachments.readers.pdf.rows import MIN_CELL_OVERLAP, TextRow


@dataclass(eq=False)
class _Column:
    box: Box
    rows: set[int]  # These have a cell in the column.


def columns_of(rows: list[TextRow]) -> tuple[list[Box], int]:
    """Return the columns from left to right, and the number of cells that span several."""
    top = stack(word for line in rows[0].lines for word in line.words)
    levels: list[Sequence[Box]] = [
        *(line.phrases for line in top),
        *(row.cells for row in rows[1:]),
    ]
    columns: list[_Column] = []
    spanning = 0
    cells = [_Column(cell, {index}) for index, row in enumerate(levels) for cell in row]
    for cell in sorted(cells, key=lambda cell: cell.box.width):
        met = [cell, *(column for column in columns if column.box.x_gap(cell.box) < 0)]
        merged = _merged(met)
        if len(merged.rows) < sum(len(column.rows) for column in met):
            spanning += 1
        else:
            columns = [merged, *(column for column in columns if column not in met)]
    columns.sort(key=lambda column: column.box.left)
    if not rows[0].has_number or not any(rows[0].fonts & row.fonts for row in rows[1:]):
        columns = _with_headings_joined(columns, top)
    return sorted((column.box for column in columns), key=lambda box: box.left), spanning


def _with_headings_joined(columns: list[_Column], top: list[Line]) -> list[_Column]:
    """Join headings to cells that they miss, as when one is centred and the others flush right."""
    header = set(range(len(top)))
    if is_mostly_rtl("".join(line.text() for line in top)):
        columns = columns[::-1]
    runs = [columns[:1]]  # In a run, headings without cells alternate with cells without headings.
    for before, column in pairwise(columns):
        headings, cells = (before, column) if before.rows <= header else (column, before)
        if not headings.rows <= header or cells.rows & header:
            runs.append([])
        runs[-1].append(column)
    # The first column often has no heading, and the heading after it may have no cells.
    if len(runs[0]) > 1 and not columns[0].rows & header and not _has_centred_heading(columns):
        runs[:1] = [runs[0][:1], runs[0][1:]]
    is_flush = bounds(top).offset_from(columns[0].box) < MIN_CELL_OVERLAP
    joined = []
    for run in runs:
        # A heading is left over if its column is empty. Cells go to the nearer of centred ones.
        if len(run) % 2 and len(run) > 1 and run[0].rows <= header and not is_flush:
            first, cells_x, second = (column.box.x for column in run[:3])
            if abs(second - cells_x) < abs(first - cells_x):
                joined.append(run.pop(0))
        joined += [_merged(run[index : index + 2]) for index in range(0, len(run), 2)]
    return joined


def _has_centred_heading(columns: list[_Column]) -> bool:
    """Say whether the second column could be a heading that is centred over the first."""
    cells, heading = columns[0].box, columns[1].box
    reach = abs(heading.x - cells.x) + cells.width / 2
    centred = Box(heading.x - reach, heading.top, heading.x + reach, heading.bottom)
    return all(centred.x_gap(other.box) > 0 for other in columns[2:])


def _merged(columns: list[_Column]) -> _Column:
    rows = {row for column in columns for row in column.rows}
    return _Column(bounds(column.box for column in columns), rows)


def cells_in(row: TextRow, columns: list[Box]) -> list[Cell]:
    held: dict[Box, Cell] = {column: [] for column in columns}
    for phrase in row.phrases:
        # A heading over several columns goes in the first, and a number in the one it is most in.
        slack = -phrase.width if phrase.is_number else -MIN_CELL_OVERLAP
        held[min(columns, key=lambda column: max(column.x_gap(phrase), slack))].append(phrase)
    return [stack(word for phrase in cell for word in phrase.words) for cell in held.values()]
