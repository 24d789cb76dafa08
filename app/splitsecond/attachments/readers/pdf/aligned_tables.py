"""Finding tables without rules, in which an empty cell is known only by the gap it leaves."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from splitsecond.attachments.readers.pdf.bidi import is_mostly_rtl
from splitsecond.attachments.readers.pdf.columns import cells_in, columns_of
from splitsecond.attachments.readers.pdf.geometry import Box, Line, Table
from splitsecond.attachments.readers.pdf.rows import MAX_CELL_LINES, TextRow, rows_of, unwrapped

MAX_ROW_GAP_EM = 3.5
MAX_SUBHEADING_LINES = 2
MIN_CARRIED_CELLS = 3  # Fewer may be a running header and a page number.
MAX_MARKER_WIDTH_EM = 2
MAX_SPANNING_SHARE = 0.2
MIN_FILLED_SHARE = 0.25
MIN_SET_OFF_SHARE = 0.7
MIN_CLEAR_GAP_EM = 2
MIN_HEADING_SCALE = 1.1
MAX_GAP_EXCESS_EM = 0.3  # A row is in step if its gap exceeds the earlier gaps by no more.
MAX_FIGURE_GAP_EM = 2  # A total may stand this far under its table.
MAX_HEADER_GAP_EM = 1.2  # The levels of a header are at most this far apart.
MAX_TEXT_OFFSET_EM = 0.1
MAX_FIGURE_OFFSET_EM = 0.5  # A bracket or a sign may hang outside a column of figures.
MAX_OTHER_LAYOUT_SHARE = 1 / 3


def with_aligned_tables(lines: list[Line], carried: list[Box]) -> Iterator[Line | Table]:
    """`carried` has the columns of a table on the page before, which one here may continue."""
    rows = rows_of(lines)
    start = 0
    while start < len(rows):
        table, end = _continuation(rows, start, carried) or _table(rows, start)
        if table:
            yield table
            start, carried = end, []
        else:
            yield from rows[start].lines
            start += 1


def _continuation(rows: list[TextRow], start: int, carried: list[Box]) -> tuple[Table, int] | None:
    """Return the rest of the last page's table and the index after it, if it starts here."""
    first = start
    # Its first rows may have one cell each, and those could not start a table.
    for row, below in pairwise(rows[start:] if carried else []):
        is_alike = row.fonts & below.fonts and below.gap_after(row) < MAX_FIGURE_GAP_EM
        if len(row.cells) > 1 or not (is_alike and _is_in_line(row.cells[0], carried, row.em)):
            break
        first += 1
    end = _table_end(rows, first) if carried else first
    found = rows[start:end]
    if end == first or len(_cells_of(found)) < MIN_CARRIED_CELLS:
        return None
    is_in_line = all(_is_in_line(cell, carried, row.em) for row in found for cell in row.cells)
    is_body = rows[first].has_number and _are_set_off(rows[first:end])
    if (is_in_line or is_body) and _are_among(columns_of(rows[first:end])[0], carried):
        return Table([cells_in(row, carried) for row in unwrapped(found)], carried), end
    return None


def _table(rows: list[TextRow], start: int) -> tuple[Table | None, int]:
    """Return any table that starts here, and the index after it."""
    end = _table_end(rows, start)
    rows = rows[start:end]
    if not rows or not _are_set_off(rows):
        return None, end
    columns, spanning = columns_of(rows)
    count = sum(len(row.cells) for row in rows)
    is_regular = spanning <= MAX_SPANNING_SHARE * count
    is_filled = count >= MIN_FILLED_SHARE * len(rows) * len(columns)
    if not (is_regular and is_filled and _is_tabular(rows, columns)):
        return None, end
    return Table([cells_in(row, columns) for row in unwrapped(rows)], columns), end


def _table_end(rows: list[TextRow], start: int) -> int:
    """Return the index after the last row that lines up with those from `start` on."""
    end = start + 1
    widest = rows[start]
    is_form = any(word.is_field for line in widest.lines for word in line.words)
    is_code = all(line.is_fixed_width for line in widest.lines)
    if len(widest.cells) < 2 or is_form or is_code:
        return start
    usual_gap = 0.0
    for index in range(start + 1, len(rows)):
        row, above, table = rows[index], rows[index - 1], rows[start:end]
        gap = row.gap_after(above)
        if not -1 < gap < MAX_ROW_GAP_EM or index - end > MAX_CELL_LINES or _is_heading(row, table):
            break
        overlaps = [sum(cell.x_gap(other) < 0 for other in widest.cells) for cell in row.cells]
        is_second = index == start + 1
        is_in_step = index == end and (is_second or gap < usual_gap + MAX_GAP_EXCESS_EM)
        if is_second and len(row.cells) > len(above.cells) and not row.has_number:
            if gap > MAX_HEADER_GAP_EM:
                return start  # The table starts with this row.
        elif len(row.cells) > 1:
            is_prose = max(overlaps) > 1 and not any(p.is_number for p in row.phrases[1:])
            if len(above.cells) == 1 and _is_new_header(row, above, table):
                return min(end, index - 1)
            is_placed = is_in_step or _is_in_columns(row, overlaps, table)
            if not is_placed or (is_prose and not is_second):
                break
        elif max(overlaps) > 1 and index - end >= MAX_SUBHEADING_LINES:
            break
        else:
            is_total = row.has_number and index == end and gap < MAX_FIGURE_GAP_EM
            is_in_line = is_second or _is_in_line(row.cells[0], _cells_of(table), row.em)
            if max(overlaps) > 1 or not (is_total or (is_in_step and is_in_line)):
                continue  # This is a subheading if the table goes on, or else the text after it.
        end = index + 1
        usual_gap = max(usual_gap, gap)
        widest = max(widest, row, key=lambda row: len(row.cells))
    return end


def _is_heading(row: TextRow, table: list[TextRow]) -> bool:
    """A total may be in larger type too, but it has a figure after its label."""
    is_larger = all(row.em > MIN_HEADING_SCALE * other.em for other in table)
    return is_larger and not any(phrase.is_number for phrase in row.phrases[1:])


def _is_new_header(row: TextRow, above: TextRow, table: list[TextRow]) -> bool:
    """Say whether a row under a lone line starts another table, by its font or by its edges."""
    body = [other for other in table[1:] if len(other.cells) > 1]
    fonts = {font for other in body for font in other.fonts}
    if not body or (row.has_number and above.fonts & fonts):
        return False
    if not row.has_number and row.fonts <= table[0].fonts - fonts:
        return True
    # The first cell may be indented, and a cell in a column that was empty proves little.
    cells = row.cells[:-1] if is_mostly_rtl(row.lines[0].text()) else row.cells[1:]
    met = (cell for cell in cells if any(cell.x_gap(other) < 0 for other in _cells_of(body)))
    return not all(_is_in_line(cell, _cells_of(table), row.em) for cell in met)


def _is_in_columns(row: TextRow, overlaps: list[int], table: list[TextRow]) -> bool:
    """Say whether a row belongs to the table over it, although it is further away than usual."""
    if all(_is_in_line(cell, _cells_of(table[1:]), row.em) for cell in row.cells):
        return True
    is_header = not row.has_number and any(other.has_number for other in table[1:])
    return overlaps[0] < 2 and set(overlaps[1:]) == {1} and not is_header


def _cells_of(rows: list[TextRow]) -> list[Box]:
    return [cell for row in rows for cell in row.cells]


def _is_in_line(cell: Box, others: list[Box], em: float) -> bool:
    """Say whether a cell has an edge or its middle in line with that of another."""
    has_sign = isinstance(cell, Line) and cell.is_number and not cell.text()[-1].isdigit()
    limit = em * (MAX_FIGURE_OFFSET_EM if has_sign else MAX_TEXT_OFFSET_EM)
    return any(cell.offset_from(other) < limit for other in others)


def _are_set_off(rows: list[TextRow]) -> bool:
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


def _is_tabular(rows: list[TextRow], columns: list[Box]) -> bool:
    """Tell a table from columns of prose, a formula, a list, and labels with their values."""
    full_rows = sum(len(row.cells) > 1 for row in rows)
    phrases = [phrase for row in rows for phrase in row.phrases]
    labels = columns[-1 if is_mostly_rtl("".join(phrase.text() for phrase in phrases)) else 0]
    values = [phrase for phrase in phrases if phrase.x_gap(labels) > 0]
    if full_rows < 2 or not values:
        return False
    numbers = sum(phrase.is_number for phrase in values)
    is_numeric = 2 * numbers > len(values)
    # Under a header of three plain cells, a comma or a colon is only punctuation.
    has_header = len(rows[0].cells) > 2 and rows[0].is_terse and not rows[0].is_other_layout
    others = sum(row.is_other_layout for row in rows)
    if others > MAX_OTHER_LAYOUT_SHARE * len(rows) and not has_header:
        return is_numeric and len(columns) > 2
    is_terse = all(row.is_terse for row in rows)
    if len(columns) > 2:
        return numbers > 0 or full_rows > 2 or is_terse
    is_list = labels.width < MAX_MARKER_WIDTH_EM * rows[0].em
    return len(rows) > 2 and (is_numeric or (is_terse and not is_list))
