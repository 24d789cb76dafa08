"""A page's text. It keeps the order of drawing, which follows columns, but for tables and forms."""

from itertools import groupby

from splitsecond.attachments.contents import markdown_table
from splitsecond.attachments.readers.pdf.aligned_tables import with_aligned_tables
from splitsecond.attachments.readers.pdf.bidi import is_mostly_rtl
from splitsecond.attachments.readers.pdf.forms import Field, with_fields, with_late_text_in_place
from splitsecond.attachments.readers.pdf.geometry import Box, Line, Table, bounds
from splitsecond.attachments.readers.pdf.graphics import Graphics
from splitsecond.attachments.readers.pdf.ruled_tables import ruled_tables

MAX_INDENT = 40


def page_text(
    lines: list[Line], fields: list[Field], graphics: Graphics, carried: list[Box]
) -> tuple[str, list[Box]]:
    """Return the text, and the columns of its last table for the next page to go on with."""
    words = [word for line in lines for word in line.words]
    is_rtl = is_mostly_rtl("".join(word.text for word in words))
    ruled = list(ruled_tables(words + [field.word for field in fields if field.text], graphics))
    if taken := {word for table in ruled for word in table.words}:
        free = ([word for word in line.words if word not in taken] for line in lines)
        lines = [Line(words) for words in free if words]
        fields = [field for field in fields if field.word not in taken]
    lines = with_fields(with_late_text_in_place(lines, graphics.horizontals), fields)
    blocks = list(with_aligned_tables(lines, carried))
    for table in sorted(ruled, key=lambda table: bounds(table.words).top):
        blocks.insert(_index_after_text_above(bounds(table.words), blocks), table)
    texts: list[str] = []
    columns: list[Box] = []
    for first, group in groupby(blocks, lambda block: block if isinstance(block, Table) else None):
        if isinstance(first, Table):
            texts.append(_table_text(first, is_rtl))
            columns = first.columns
        else:
            texts.append(_lines_text([line for line in group if isinstance(line, Line)], is_rtl))
    # PDFium gives a character beyond U+FFFF as two surrogates.
    return "\n\n".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "replace"), columns


def _index_after_text_above(table: Box, blocks: list[Line | Table]) -> int:
    boxes = [bounds(block.words) for block in blocks]
    above = [index for index, box in enumerate(boxes) if box.y < table.y]
    in_column = [index for index in above if boxes[index].x_gap(table) < 0]
    index = max(in_column or above, key=lambda index: boxes[index].y, default=-1) + 1
    # A paragraph's short last line may end to the left of the table.
    while index in above and index > 0 and boxes[index].y > boxes[index - 1].y:
        index += 1
    return index


def _table_text(table: Table, is_rtl_page: bool) -> str:
    rows = [["\n".join(line.text(is_rtl_page) for line in c) for c in row] for row in table.rows]
    if is_mostly_rtl("".join(cell for row in rows for cell in row)):
        rows = [row[::-1] for row in rows]
    return markdown_table(rows)


def _lines_text(lines: list[Line], is_rtl_page: bool) -> str:
    """Join lines. Code gets its indents from its place, as a file need not draw the spaces."""
    texts = []
    for is_code, group in groupby(lines, lambda line: line.is_fixed_width):
        run = list(group)
        for line in run:
            first = line.words[0]
            indent = first.indent
            if is_code:
                offsets = (round((line.left - other.left) / first.pitch) for other in run)
                indent = max(indent, *(offset for offset in offsets if offset <= MAX_INDENT))
            texts.append(" " * indent + line.text(is_rtl_page))
    return "\n".join(texts)
