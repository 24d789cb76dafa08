"""Finding tables without rules, in which an empty cell is known only by the gap it leaves."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from splitsecond.attachments.readers.pdf.bidi import is_mostly_rtl
from splitsecond.attachments.readers.pdf.geometry import Box, Cell, Line, Table, bounds, stack

MAX_CELL_LINES = 10
MAX_ROW_GAP_EM = 3.5
MAX_SUBHEADING_LINES = 2
MAX_TERSE_WORDS = 4
MAX_MARKER_WIDTH_EM = 2
MAX_SPANNING_SHARE = 0.2
MIN_FILLED_SHARE = 0.25
MIN_SET_OFF_SHARE = 0.7
MIN_CLEAR_GAP_EM = 2

# These mark a form's label, code, a table of contents, a list and a formula.
_OTHER_LAYOUT = re.compile(r"[:;{},]$|\.( ?\.){4}|^[•◦▪]|(^| )=")
_YEAR = re.compile(r"(19|20)\d\d")


class _Row:
    """Lines that were drawn one after another, and that lie side by side as cells do."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self.box = bounds(lines)
        self.em = lines[0].height
        self.phrases = [phrase for line in lines for phrase in line.phrases]
        self.cells: list[Box] = []
        for phrase in sorted(self.phrases, key=lambda phrase: phrase.left):
            is_same_cell = self.cells and phrase.left < self.cells[-1].right - 1
            self.cells.append(bounds([self.cells.pop(), phrase]) if is_same_cell else phrase)
        numbers = (phrase.text() for phrase in self.phrases if phrase.is_number)
        self.has_number = not all(map(_YEAR.fullmatch, numbers))  # A header may have years.
        self.is_terse = all(len(phrase.words) <= MAX_TERSE_WORDS for phrase in self.phrases)


@dataclass(eq=False)
class _Column:
    box: Box
    rows: set[int]  # These have a cell in the column.


def with_aligned_tables(lines: list[Line], carried: list[Box]) -> Iterator[Line | Table]:
    """`carried` has the columns of a table on the page before, which one here may continue."""
    rows = _rows(lines)
    start = 0
    while start < len(rows):
        end = _table_end(rows, start)
        if table := _table(rows[start:end], carried):
            yield table
            start, carried = end, []
        else:
            yield from rows[start].lines
            start += 1


def _rows(lines: list[Line]) -> list[_Row]:
    """Group lines into rows. A cell that wraps is drawn whole, and the next goes back up."""
    rows: list[_Row] = []
    for line in lines:
        start = len(rows)
        while start and rows[start - 1].box.bottom > line.top + 0.2 * line.height:
            start -= 1
        beside = [other for row in rows[start:] for other in row.lines]
        is_one_row = all(len(row.cells) == 1 for row in rows[start + 1 :])
        is_low = bounds([line, *beside]).height < 1.3 * MAX_CELL_LINES * line.height
        if beside and is_one_row and is_low:
            rows[start:] = [_Row([*beside, line])]
        else:
            rows.append(_Row([line]))
    return rows


def _table_end(rows: list[_Row], start: int) -> int:
    """Return the index after the last row that lines up with those from `start` on."""
    end = start + 1
    widest = rows[start]
    is_form = any(word.is_field for line in widest.lines for word in line.words)
    is_code = all(line.is_fixed_width for line in widest.lines)
    if len(widest.cells) < 2 or is_form or is_code:
        return start
    usual_gap = 0.0
    for index in range(start + 1, len(rows)):
        row = rows[index]
        gap = (row.box.top - rows[index - 1].box.bottom) / row.em
        if not -1 < gap < MAX_ROW_GAP_EM or index - end > MAX_CELL_LINES:
            break
        overlaps = [sum(cell.x_gap(other) < 0 for other in widest.cells) for cell in row.cells]
        is_in_step = index == end and (index == start + 1 or gap < usual_gap + 0.3)
        if len(row.cells) > 1:
            is_header = not row.has_number and any(r.has_number for r in rows[start + 1 : end])
            is_aligned = overlaps[0] < 2 and set(overlaps[1:]) == {1} and not is_header
            is_prose = max(overlaps) > 1 and not any(p.is_number for p in row.phrases[1:])
            if not (is_in_step or is_aligned) or (is_prose and index > start + 1):
                break
        elif max(overlaps) > 1 and index - end >= MAX_SUBHEADING_LINES:
            break
        elif max(overlaps) > 1 or not (is_in_step or (row.has_number and index == end and gap < 2)):
            continue  # This is a subheading if the table goes on, or else the text after it.
        end = index + 1
        usual_gap = max(usual_gap, gap)
        widest = max(widest, row, key=lambda row: len(row.cells))
    return end


def _table(rows: list[_Row], carried: list[Box]) -> Table | None:
    if not rows or not _are_set_off(rows):
        return None
    columns, spanning = _columns(rows)
    count = sum(len(row.cells) for row in rows)
    is_regular = spanning <= MAX_SPANNING_SHARE * count
    is_filled = count >= MIN_FILLED_SHARE * len(rows) * len(columns)
    if rows[0].has_number and count > 2 and _are_among(columns, carried):
        columns = carried
    elif not (is_regular and is_filled and _is_tabular(rows, columns)):
        return None
    return Table([_cells(row, columns) for row in _unwrapped(rows)], columns)


def _are_set_off(rows: list[_Row]) -> bool:
    """Say whether the gaps are a table's, and not the loose spaces of prose or of a formula.

    A table's cell comes after a clear gap, or has an edge or its middle in line with another.
    """
    cells = [(row, before, cell) for row in rows for before, cell in pairwise(row.cells)]
    edges = Counter(edge for _, _, cell in cells for edge in _edges(cell))
    is_set_off = [
        cell.left - before.right > MIN_CLEAR_GAP_EM * row.em
        or any(edges[edge] > 1 for edge in _edges(cell))
        or (isinstance(cell, Line) and cell.words[0].is_field)
        for row, before, cell in cells
    ]
    in_first_row = len(rows[0].cells) - 1
    first, rest = is_set_off[:in_first_row], is_set_off[in_first_row:]
    # A short heading is often aligned otherwise than its column.
    has_body = len(rest) > 2 or (rest and any(row.has_number for row in rows[1:]))
    if rows[0].is_terse and has_body and sum(rest) >= MIN_SET_OFF_SHARE * len(rest):
        return True
    return any(first) and sum(is_set_off) >= MIN_SET_OFF_SHARE * len(cells)


def _edges(cell: Box) -> set[tuple[str, int]]:
    edges = {("left", round(cell.left)), ("middle", round(cell.x))}
    # Justified prose has its right edges in line too.
    is_flush_right = isinstance(cell, Line) and (len(cell.words) < 3 or is_mostly_rtl(cell.text()))
    return edges | {("right", round(cell.right))} if is_flush_right else edges


def _are_among(columns: list[Box], carried: list[Box]) -> bool:
    met = [[other for other in carried if other.x_gap(column) < 0] for column in columns]
    return all(len(others) == 1 for others in met) and len({m[0] for m in met}) == len(columns)


def _columns(rows: list[_Row]) -> tuple[list[Box], int]:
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
    if not rows[0].has_number:
        for left, right in _split_columns(columns, set(range(len(top)))):
            columns[columns.index(left)] = _merged([left, right])
            columns.remove(right)
    return [column.box for column in columns], spanning


def _split_columns(columns: list[_Column], header: set[int]) -> list[tuple[_Column, _Column]]:
    """Pair headings with cells that they miss, as when one is flush left and the others right."""
    pairs = list(pairwise(columns))
    heading_first = [(a, b) for a, b in pairs if a.rows <= header and not b.rows & header]
    heading_last = [(a, b) for a, b in pairs if b.rows <= header and not a.rows & header]
    # The first column often has no heading, so it proves little.
    inner = [pair for pair in heading_last if pair[0] is not columns[0]]
    if len(heading_first) > len(inner):
        return heading_first
    return heading_last if inner and len(heading_last) > len(heading_first) else []


def _merged(columns: list[_Column]) -> _Column:
    rows = {row for column in columns for row in column.rows}
    return _Column(bounds(column.box for column in columns), rows)


def _is_tabular(rows: list[_Row], columns: list[Box]) -> bool:
    """Tell a table from columns of prose, a formula, a list, and labels with their values."""
    full_rows = sum(len(row.cells) > 1 for row in rows)
    phrases = [phrase for row in rows for phrase in row.phrases]
    labels = columns[-1 if is_mostly_rtl("".join(phrase.text() for phrase in phrases)) else 0]
    values = [phrase for phrase in phrases if phrase.x_gap(labels) > 0]
    if full_rows < 2 or not values:
        return False
    numbers = sum(phrase.is_number for phrase in values)
    is_numeric = 2 * numbers > len(values)
    others = sum(any(_OTHER_LAYOUT.search(p.text()) for p in row.phrases) for row in rows)
    if 3 * others > len(rows):
        return is_numeric and len(columns) > 2
    is_terse = all(row.is_terse for row in rows)
    if len(columns) > 2:
        return numbers > 0 or full_rows > 2 or is_terse
    is_list = labels.width < MAX_MARKER_WIDTH_EM * rows[0].em
    return len(rows) > 2 and (is_numeric or (is_terse and not is_list))


def _unwrapped(rows: list[_Row]) -> list[_Row]:
    """Join a line of text to a row that it is nearer to than rows are to each other."""
    gaps = [(below.box.top - above.box.bottom) / below.em for above, below in pairwise(rows)]
    is_full = [len(row.cells) > 1 or row.has_number for row in rows]
    may_wrap = [not all(pair) for pair in pairwise(is_full)]
    row_gaps = [gap for gap, is_unsure in zip(gaps, may_wrap, strict=True) if not is_unsure]
    row_gap = min(row_gaps, default=max(gaps, default=0))
    joined = rows[:1]
    for row, gap, is_unsure in zip(rows[1:], gaps, may_wrap, strict=True):
        are_both_full = len(row.cells) > 1 and len(joined[-1].cells) > 1
        is_wrapped = is_unsure and gap < min(row_gap - 0.2, 0.6) and not are_both_full
        joined.append(_Row(joined.pop().lines + row.lines) if is_wrapped else row)
    return joined


def _cells(row: _Row, columns: list[Box]) -> list[Cell]:
    held: dict[Box, Cell] = {column: [] for column in columns}
    for phrase in row.phrases:
        # A heading over several columns goes in the first, and a number in the one it is most in.
        slack = -phrase.width if phrase.is_number else -1
        held[min(columns, key=lambda column: max(column.x_gap(phrase), slack))].append(phrase)
    return [stack(word for phrase in cell for word in phrase.words) for cell in held.values()]
