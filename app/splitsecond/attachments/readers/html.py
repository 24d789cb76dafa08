"""The reader of HTML, for mail, notebooks' output and web pages that are named as Office files."""

import re
from collections import Counter
from dataclasses import replace
from itertools import product

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from bs4.element import NavigableString
from markdownify import MarkdownConverter

from splitsecond.attachments.contents import (
    Contents,
    all_counted,
    code_block,
    markdown_table,
    picture_label,
)
from splitsecond.attachments.readers.runs import run_text
from splitsecond.attachments.text import WESTERN, read_text

MAX_SPAN = 1000  # This is HTML's own limit for columns.
_CODE_OR_BLANK_LINES = r"(?s)(?P<code>(`{3,})\n.*?\2)|\n\s*\n"


def read(data: bytes, max_characters: int, code_page: str = WESTERN) -> Contents:
    left_out = Counter[str]()
    if EncodingDetector.find_declared_encoding(data, is_html=True):
        return Contents(html_as_markdown(data, left_out), left_out=all_counted(left_out))
    file = read_text(data, code_page)
    text = html_as_markdown(file.text, left_out)
    return replace(file, text=text, left_out=(*file.left_out, *all_counted(left_out)))


def html_as_markdown(html: str | bytes, left_out: Counter[str]) -> str:
    page = BeautifulSoup(html, "lxml")
    if page.title:
        page.title.decompose()
    for run in page.select("span[style], font"):
        _prepare_run(run, left_out)
    for picture in page.select("img, svg"):
        left_out["picture"] += 1
        picture.replace_with(picture_label(str(picture.get("alt", ""))))
    for cell in page.select("table tr td, table tr th"):
        cell.name = "cell"  # markdownify would put the contents of a `td` on one line.
    converter = _Converter(
        strip=["b", "strong", "i", "em"],
        heading_style="atx",
        escape_asterisks=False,
        escape_underscores=False,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
    )
    return _compact(converter.convert_soup(page))


def has_words(html: str) -> bool:
    body = BeautifulSoup(html, "lxml").body
    return body is not None and re.search(r"\w", body.get_text()) is not None


def _compact(text: str) -> str:
    return re.sub(_CODE_OR_BLANK_LINES, lambda match: match["code"] or "\n\n", text).strip()


def _prepare_run(run: Tag, left_out: Counter[str]) -> None:
    style = dict(re.findall(r"([\w-]+)\s*:[\s\"']*([^;,\"']*)", str(run.get("style")).lower()))
    font = style.get("font-family", str(run.get("face", ""))).strip()
    for text in run.find_all(string=True, recursive=False):
        if type(text) is NavigableString:  # A comment is a subclass, and must not become text.
            text.replace_with(run_text(text, left_out, font))
    if style.get("vertical-align", "").startswith(("super", "sub")):
        run.name = style["vertical-align"][:3]


class _Converter(MarkdownConverter):
    def convert_pre(self, pre: Tag, text: str, parent_tags: set[str]) -> str:
        return "\n\n" + code_block(text.lstrip("\n")) + "\n\n"

    def convert_cell(self, cell: Tag, text: str, parent_tags: set[str]) -> str:
        """Keep the text for `convert_table`, which then gets only what is outside the cells."""
        cell["markdown"] = _compact(text)
        return ""

    def convert_tr(self, row: Tag, text: str, parent_tags: set[str]) -> str:
        return text

    def convert_table(self, table: Tag, text: str, parent_tags: set[str]) -> str:
        """Replace markdownify's table, in which a cell that spans rows shifts the later ones."""
        cells: dict[tuple[int, int], str] = {}
        rows = [_own(row, "cell") for row in _own(table, "tr")]
        for top, row in enumerate(rows):
            left = 0
            for cell in row:
                while (top, left) in cells:
                    left += 1
                spanned = product(_span(cell, "rowspan", top), _span(cell, "colspan", left))
                cells.update(dict.fromkeys(spanned, ""))
                cells[top, left] = str(cell["markdown"])
        width = max((column + 1 for _, column in cells), default=0)
        grid = [[cells.get((y, x), "") for x in range(width)] for y in range(len(rows))]
        if width <= 1 or _is_layout(table, rows, grid):
            return "\n\n".join(["", text, *(cell for row in grid for cell in row), ""])
        return f"\n\n{text}\n\n{markdown_table(grid)}\n\n"


def _own(parent: Tag, name: str) -> list[Tag]:
    """Return a table's rows or a row's cells, without those of the tables inside it."""
    return [tag for tag in parent.find_all(name) if tag.find_parent(parent.name) is parent]


def _is_layout(table: Tag, rows: list[list[Tag]], grid: list[list[str]]) -> bool:
    """Mail is laid out with tables. Data may have the same role, or a table in one of its cells."""
    has_role = table.get("role") == "presentation"
    has_table = table.table is not None
    if len({x for row in grid for x, text in enumerate(row) if text}) <= 1:
        return has_role or has_table
    if has_role and any("\n| --- |" in text for row in grid for text in row):
        return True
    return has_table and len([row for row in rows if len(row) > 1]) <= 1


def _span(cell: Tag, attribute: str, start: int) -> range:
    span = str(cell.get(attribute))
    return range(start, start + (min(int(span) or 1, MAX_SPAN) if span.isdecimal() else 1))
