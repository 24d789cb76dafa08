"""Grouping lines into the rows that a table without rules would have."""

import re
from itertools import pairwise

from splitsecond.attachments.readers.pdf.geometry import Box, Line, bounds

MAX_CELL_LINES = 10
MAX_TERSE_WORDS = 4
LINE_PITCH_EM = 1.3
MIN_LINE_OVERLAP_EM = 0.2  # Lines that overlap by less are one over the other.
MAX_WRAP_GAP_EM = 0.6
MIN_ROW_PADDING_EM = 0.2  # Rows are this much further apart than the lines of a cell.
MIN_CELL_OVERLAP = 1  # This is in points. Neighbouring cells may touch.

# These mark a form's label, code, a table of contents, a list and a formula.
_OTHER_LAYOUT = re.compile(r"[:;{},]$|\.( ?\.){4}|^[•◦▪]|(^| )=")
_YEAR = re.compile(r"(19|20)\d\d")


class TextRow:
    """Lines that were drawn one after another, and that lie side by side as cells do."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self.box = bounds(lines)
        self.em = lines[0].height
        self.fonts = {word.font for line in lines for word in line.words}
        self.phrases = [phrase for line in lines for phrase in line.phrases]
        self.cells: list[Box] = []
        for phrase in sorted(self.phrases, key=lambda phrase: phrase.left):
            is_same_cell = self.cells and phrase.left < self.cells[-1].right - MIN_CELL_OVERLAP
            self.cells.append(bounds([self.cells.pop(), phrase]) if is_same_cell else phrase)
        numbers = (phrase.text() for phrase in self.phrases if phrase.is_number)
        self.has_number = not all(map(_YEAR.fullmatch, numbers))  # A header may have years.
        self.is_terse = all(len(phrase.words) <= MAX_TERSE_WORDS for phrase in self.phrases)
        self.is_other_layout = any(_OTHER_LAYOUT.search(phrase.text()) for phrase in self.phrases)

    def gap_after(self, above: "TextRow") -> float:
        return (self.box.top - above.box.bottom) / self.em


def rows_of(lines: list[Line]) -> list[TextRow]:
    """Group lines into rows. A cell that wraps is drawn whole, and the next goes back up."""
    rows: list[TextRow] = []
    for line in lines:
        start = len(rows)
        while start and rows[start - 1].box.bottom > line.top + MIN_LINE_OVERLAP_EM * line.height:
            start -= 1
        start = _start_of_centred_cell(rows, start, line)
        beside = [other for row in rows[start:] for other in row.lines]
        is_one_row = all(len(row.cells) == 1 for row in rows[start + 1 :])
        is_low = bounds([line, *beside]).height < LINE_PITCH_EM * MAX_CELL_LINES * line.height
        if beside and is_one_row and is_low:
            rows[start:] = [TextRow([*beside, line])]
        else:
            rows.append(TextRow([line]))
    return rows


def _start_of_centred_cell(rows: list[TextRow], start: int, line: Line) -> int:
    """A line that is level with the middle of a tall cell misses that cell's first lines."""
    if len(rows) - start < 2:
        return start
    for first in reversed(range(max(start - MAX_CELL_LINES, 0), start)):
        cell = rows[first:]
        if not all(_is_next_line(above, below) for above, below in pairwise(cell)):
            break
        if abs(bounds(row.box for row in cell).y - line.y) < MIN_LINE_OVERLAP_EM * line.height:
            return first
    return start


def _is_next_line(above: TextRow, below: TextRow) -> bool:
    is_close = below.gap_after(above) < MAX_WRAP_GAP_EM and below.box.x_gap(above.box) < 0
    return is_close and len(above.cells) == len(below.cells) == 1


def unwrapped(rows: list[TextRow]) -> list[TextRow]:
    """Join a line of text to a row that it is nearer to than rows are to each other."""
    gaps = [below.gap_after(above) for above, below in pairwise(rows)]
    is_full = [len(row.cells) > 1 or row.has_number for row in rows]
    may_wrap = [not all(pair) for pair in pairwise(is_full)]
    row_gaps = [gap for gap, is_unsure in zip(gaps, may_wrap, strict=True) if not is_unsure]
    row_gap = min(row_gaps, default=max(gaps, default=0))
    joined = rows[:1]
    for row, gap, is_unsure in zip(rows[1:], gaps, may_wrap, strict=True):
        are_both_full = len(row.cells) > 1 and len(joined[-1].cells) > 1
        is_wrapped = (
            is_unsure
            and gap < min(row_gap - MIN_ROW_PADDING_EM, MAX_WRAP_GAP_EM)
            and not are_both_full
        )
        joined.append(TextRow(joined.pop().lines + row.lines) if is_wrapped else row)
    return joined
