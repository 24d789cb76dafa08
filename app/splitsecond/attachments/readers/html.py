"""The reader of HTML, for mail, notebooks' output and web pages that are named as Office files."""

import re
from collections import Counter
from itertools import product

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from splitsecond.attachments.contents import Contents, all_counted, markdown_table, picture_label

MAX_SPAN = 1000  # This is HTML's own limit for columns.


def read(data: bytes, max_characters: int) -> Contents:
    left_out = Counter[str]()
    return Contents(html_as_markdown(data, left_out), left_out=all_counted(left_out))


def html_as_markdown(html: str | bytes, left_out: Counter[str]) -> str:
    page = BeautifulSoup(html, "lxml")
    if page.title:
        page.title.decompose()
    for picture in page.select("img, svg"):
        left_out["picture"] += 1
        picture.replace_with(picture_label(str(picture.get("alt", ""))))
    # Mail is laid out with tables, whose cells are paragraphs rather than data.
    for table in page.select("table:has(table), table[role=presentation]"):
        table.name = "div"
        for part in table.find_all(["thead", "tbody", "tr", "th", "td"]):
            if part.find_parent("table") is None:
                part.name = "div"
    converter = _Converter(
        strip=["b", "strong", "i", "em"],
        heading_style="atx",
        escape_asterisks=False,
        escape_underscores=False,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
    )
    return re.sub(r"\n\s*\n", "\n\n", converter.convert_soup(page)).strip()


class _Converter(MarkdownConverter):
    def convert_table(self, table: Tag, text: str, parent_tags: set[str]) -> str:
        """Replace markdownify's table, in which a cell that spans rows shifts the later ones."""
        cells: dict[tuple[int, int], str] = {}
        rows = table.find_all("tr")
        for top, row in enumerate(rows):
            left = 0
            for cell in row.find_all(["th", "td"]):
                while (top, left) in cells:
                    left += 1
                spanned = product(_span(cell, "rowspan", top), _span(cell, "colspan", left))
                cells.update(dict.fromkeys(spanned, ""))
                cells[top, left] = self.convert(cell.decode_contents())
        width = max((column + 1 for _, column in cells), default=0)
        grid = [[cells.get((y, x), "") for x in range(width)] for y in range(len(rows))]
        body = markdown_table(grid) if width > 1 else "\n\n".join(cells.values())
        caption = table.caption.get_text() if table.caption else ""
        return f"\n\n{caption}\n\n{body}\n\n"


def _span(cell: Tag, attribute: str, start: int) -> range:
    span = str(cell.get(attribute))
    return range(start, start + (min(int(span) or 1, MAX_SPAN) if span.isdecimal() else 1))
