"""Excel's workbooks: .xlsx and its variants through openpyxl, and .xls through xlrd."""

import datetime
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import openpyxl
import xlrd
from lxml import etree
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.datetime import MAC_EPOCH, to_excel
from openpyxl.utils.escape import unescape

from splitsecond.attachments.contents import Contents, too_long
from splitsecond.attachments.readers.office.cell_format import as_displayed
from splitsecond.attachments.readers.office.package import LOCKED, Package, attribute
from splitsecond.attachments.readers.office.sheets import (
    MIN_CELL_CHARACTERS,
    Sheet,
    SheetCell,
    workbook_contents,
)
from splitsecond.attachments.readers.runs import run_text
from splitsecond.errors import PlainError

# These built-in formats follow the reader's region, so the one unambiguous order is used.
_REGIONAL_DATES = dict.fromkeys([14, *range(27, 32), 36, *range(50, 59)], "yyyy-mm-dd")
_REGIONAL_FORMATS = _REGIONAL_DATES | {22: "yyyy-mm-dd h:mm", 32: "h:mm", 33: "h:mm:ss"}
_REGIONAL_FORMATS |= dict.fromkeys([34, 35, 55, 56], "[<1]h:mm:ss;yyyy-mm-dd")
# openpyxl's copy of the accounting format lacks its semicolons.
_XLSX_FORMATS = _REGIONAL_FORMATS | {44: '"$"#,##0.00;"$"(#,##0.00);"$"-'}
_DRAWINGS = r"xl/(drawings|richData)/[^/]+\.xml"
_UNREAD = {
    "chart": (_DRAWINGS, "{*}chart"),
    "picture": (_DRAWINGS, "{*}pic", "{*}rel"),
    "text box": (_DRAWINGS, "{*}txBody"),
    "diagram": (_DRAWINGS, "{*}relIds"),
    "comment": (r"xl/comments.*\.xml", "{*}comment"),
}
_LOOKS = ("fonts", "fills", "borders", "cellStyleXfs", "cellStyles", "dxfs", "colors")
_XLS_POSITIONS = {1: "superscript", 2: "subscript"}


def read_xlsx(package: Package, max_characters: int) -> Contents:
    left_out = package.left_out
    cells = 0
    for xml in map(package.read, package.names(r"xl/worksheets/[^/]+\.xml")):
        cells += xml.count(b"</v>") - xml.count(b"<v></v>")
        for margin in re.findall(rb"<odd(Header|Footer)>[^<]", xml):
            left_out[f"page {margin.decode().lower()}"] += 1
    # Loading the strings of a large workbook would take a minute, so its cells are counted first.
    if cells * MIN_CELL_CHARACTERS > max_characters:
        raise too_long(max_characters)
    left_out.update({noun: len(package.find_all(*where)) for noun, where in _UNREAD.items()})
    links = package.find_all(r"xl/worksheets/_rels/.+", "{*}Relationship")
    kinds = [link.get("Type", "").rpartition("/")[2] for link in links]
    left_out["link target"] = kinds.count("hyperlink")
    return workbook_contents(_XlsxReader(package).sheets(), left_out, max_characters)


class _XlsxReader:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._fonts: dict[int, tuple[str, str]] = {}
        for styles in map(package.part, package.names(r"xl/styles\.xml")):
            self._fonts = dict(enumerate(map(_font, styles.iterfind("{*}fonts/{*}font"))))
            # openpyxl refuses a workbook for one style that Excel tolerates, such as an empty fill.
            etree.strip_elements(styles, *(f"{{*}}{name}" for name in _LOOKS))
        self._rich_texts = set(_prepared_rich_texts(package))
        self._data = package.saved()
        self._left_out = package.left_out
        self._values = self._load(data_only=True)
        listed = package.part("xl/workbook.xml").findall("{*}sheets/{*}sheet")
        self._left_out["damaged sheet"] = len(listed) - len(self._values.sheetnames)
        # Programs that cannot calculate save 0 for each formula, and ask Excel to do it.
        self._has_stand_ins = package.contains("xl/workbook.xml", b'fullCalcOnLoad="1"')

    def sheets(self) -> Iterator[Sheet]:
        for sheet in self._values.worksheets:
            xml = self._package.read(sheet._worksheet_path)
            rows, columns = _hidden(xml, b"row"), _hidden(xml, b"col")
            is_hidden = sheet.sheet_state != "visible"
            yield Sheet(sheet.title, is_hidden, self._cells(sheet), rows, columns)

    def _load(self, data_only: bool) -> Any:
        file = io.BytesIO(self._data)
        with warnings.catch_warnings(action="ignore"):  # It misses the styles that were removed.
            book = openpyxl.load_workbook(
                file, read_only=True, data_only=data_only, keep_links=False
            )
        # Dates stay numbers, since openpyxl would turn one that is out of range into "#VALUE!".
        book._date_formats.clear()
        return book

    @cached_property
    def _formulas(self) -> Any:
        return self._load(data_only=False)

    def _cells(self, sheet: Any) -> Iterator[SheetCell]:
        formulas: Iterator[Any] | None = None
        for cell in _saved_cells(sheet):
            value = cell.value
            # A formula whose result is empty text has the type "str".
            if cell.data_type == "n" and (value is None or (value == 0 and self._has_stand_ins)):
                formulas = formulas or _saved_cells(self._formulas[sheet.title])
                twin = next(f for f in formulas if (f.row, f.column) == (cell.row, cell.column))
                if twin.data_type == "f":
                    self._left_out["formula result"] += 1
                    value = getattr(twin.value, "text", twin.value)
            if isinstance(value, datetime.date | datetime.time | datetime.timedelta):  # ISO 8601
                value = to_excel(value, self._values.epoch)
            if isinstance(value, str):
                value = self._string(value, cell.style_array.fontId)
            if value is not None:
                code = _XLSX_FORMATS.get(cell.style_array.numFmtId, cell.number_format)
                text = _text(value, code, self._values.epoch == MAC_EPOCH)
                yield cell.row - 1, cell.column - 1, text

    def _string(self, saved: str, font_id: int) -> str:
        # An emoji may be escaped as two halves, which only UTF-16 joins.
        text: str = unescape(saved).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if saved in self._rich_texts:  # Its runs have fonts of their own.
            return text
        return run_text(text, self._left_out, *self._fonts.get(font_id, ("", "")))


def _font(font: Any) -> tuple[str, str]:
    """Return the name and the position of a cell's font or a run's."""
    name = attribute(next(font.iter("{*}name", "{*}rFont"), None), "val")
    return name, attribute(font.find("{*}vertAlign"), "val")


def _prepared_rich_texts(package: Package) -> Iterator[str]:
    """Write into the strings what openpyxl would lose. Yield those whose runs have fonts."""
    for name in package.names(r"xl/(sharedStrings|worksheets/[^/]+)\.xml"):
        if not re.search(rb"rPr>|x005F_", package.read(name)):  # Parsing every part would be slow.
            continue
        for string in package.part(name).iter("{*}si", "{*}is"):
            texts = string.findall("{*}t") + string.findall("{*}r/{*}t")
            for text in texts:
                # openpyxl deletes this escape of an underscore, unless it is in lower case.
                text.text = (text.text or "").replace("_x005F_", "_x005f_")
                for font in text.itersiblings("{*}rPr", preceding=True):
                    text.text = run_text(text.text, package.left_out, *_font(font))
            if string.find("{*}r/{*}rPr") is not None:
                yield "".join(text.text or "" for text in texts)


def _hidden(xml: bytes, tag: bytes) -> set[int]:
    """Return the hidden rows or columns. openpyxl gives them only if it loads a sheet whole."""
    hidden = set[int]()
    for element in re.finditer(rb'<(?:\w+:)?%b [^>]*hidden="(?:1|true)"[^>]*' % tag, xml):
        if numbers := [int(n) for n in re.findall(rb' (?:r|min|max)="(\d+)"', element[0])]:
            hidden.update(range(min(numbers) - 1, max(numbers)))
    return hidden


def _saved_cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # The saved size may be wrong, and would pad or cut every row.
    return (cell for row in sheet.iter_rows() for cell in row if cell is not EMPTY_CELL)


def read_xls(data: bytes, max_characters: int) -> Contents:
    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True)
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise PlainError(LOCKED) from error
        raise
    left_out = Counter[str]()
    for sheet in book.sheets():
        left_out["comment"] += len(sheet.cell_note_map)
        left_out["link target"] += len(sheet.hyperlink_list)
        # xlrd gives no formulas, and one that was never calculated has empty text as its result.
        texts = (
            cell for row in sheet.get_rows() for cell in row if cell.ctype == xlrd.XL_CELL_TEXT
        )
        left_out["empty formula"] += [cell.value for cell in texts].count("")
    sheets = (_xls_sheet(sheet, left_out) for sheet in book.sheets())
    contents = workbook_contents(sheets, left_out, max_characters)
    return replace(
        contents,
        left_out=(*contents.left_out, "any charts, pictures, text boxes, headers and footers"),
    )


def _xls_sheet(sheet: Any, left_out: Counter[str]) -> Sheet:
    rows = {index for index, row in sheet.rowinfo_map.items() if row.hidden}
    columns = {index for index, column in sheet.colinfo_map.items() if column.hidden}
    return Sheet(sheet.name, bool(sheet.visibility), _xls_cells(sheet, left_out), rows, columns)


def _xls_cells(sheet: Any, left_out: Counter[str]) -> Iterator[SheetCell]:
    book = sheet.book
    for row, cells in enumerate(sheet.get_rows()):
        for column, cell in enumerate(cells):
            value = cell.value
            if cell.ctype == xlrd.XL_CELL_BOOLEAN:
                value = bool(value)
            elif cell.ctype == xlrd.XL_CELL_ERROR:
                value = xlrd.error_text_from_code[value]
            elif cell.ctype == xlrd.XL_CELL_TEXT:
                value = "".join(_xls_runs(sheet, row, column, left_out))
            key = book.xf_list[cell.xf_index].format_key
            code = _REGIONAL_FORMATS.get(key) or book.format_map[key].format_str or "General"
            yield row, column, _text(value, code, bool(book.datemode))


def _xls_runs(sheet: Any, row: int, column: int, left_out: Counter[str]) -> Iterator[str]:
    cell = sheet.cell(row, column)
    font_at = {0: sheet.book.xf_list[cell.xf_index].font_index}
    font_at.update(sheet.rich_text_runlist_map.get((row, column), []))
    for start, end in pairwise([*font_at, len(cell.value)]):
        font = sheet.book.font_list[font_at[start]]
        position = _XLS_POSITIONS.get(font.escapement, "")
        yield run_text(cell.value[start:end], left_out, font.name, position)


def _text(value: object, code: str, is_1904: bool) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return as_displayed(value, code, is_1904)
    return str(value)
