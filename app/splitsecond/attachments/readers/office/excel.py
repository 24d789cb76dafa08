"""Excel's workbooks: .xlsx and its variants through openpyxl, and .xls through xlrd."""

import datetime
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import openpyxl
import xlrd
from lxml import etree
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.datetime import MAC_EPOCH, to_excel

from splitsecond.attachments.contents import Contents, too_long
from splitsecond.attachments.readers.office.cell_format import as_displayed
from splitsecond.attachments.readers.office.package import LOCKED, Package
from splitsecond.attachments.readers.office.sheets import (
    MIN_CELL_CHARACTERS,
    Sheet,
    SheetCell,
    workbook_contents,
)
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


def read_xlsx(package: Package, max_characters: int) -> Contents:
    left_out = package.left_out
    cells = 0
    for xml in map(package.read, package.names(r"xl/worksheets/[^/]+\.xml")):
        cells += xml.count(b"</v>") - xml.count(b"<v></v>")
        left_out["page header"] += bool(re.search(rb"<oddHeader>[^<]", xml))
        left_out["page footer"] += bool(re.search(rb"<oddFooter>[^<]", xml))
    # Loading the strings of a large workbook would take a minute, so its cells are counted first.
    if cells * MIN_CELL_CHARACTERS > max_characters:
        raise too_long(max_characters)
    left_out.update({noun: len(package.find_all(*where)) for noun, where in _UNREAD.items()})
    links = package.find_all(r"xl/worksheets/_rels/.+", "{*}Relationship")
    left_out["link target"] = sum(link.get("Type", "").endswith("/hyperlink") for link in links)
    # openpyxl refuses a whole workbook for one style that Excel tolerates, such as an empty fill.
    for styles in map(package.part, package.names(r"xl/styles\.xml")):
        etree.strip_elements(styles, *(f"{{*}}{name}" for name in _LOOKS))
    return workbook_contents(_XlsxReader(package).sheets(), left_out, max_characters)


class _XlsxReader:
    def __init__(self, package: Package) -> None:
        self._data = package.saved()
        self._left_out = package.left_out
        self._values = self._load(data_only=True)
        listed = package.part("xl/workbook.xml").findall("{*}sheets/{*}sheet")
        self._left_out["damaged sheet"] = len(listed) - len(self._values.sheetnames)
        # Programs that cannot calculate save 0 for each formula, and ask Excel to do it.
        self._has_stand_ins = package.contains("xl/workbook.xml", b'fullCalcOnLoad="1"')

    def sheets(self) -> Iterator[Sheet]:
        for sheet in self._values.worksheets:
            yield Sheet(sheet.title, sheet.sheet_state != "visible", self._cells(sheet))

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
            if value is not None:
                code = _XLSX_FORMATS.get(cell.style_array.numFmtId, cell.number_format)
                text = _text(value, code, self._values.epoch == MAC_EPOCH)
                yield cell.row - 1, cell.column - 1, text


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
        left_out["empty formula"] += sum(not cell.value for cell in texts)
    sheets = (Sheet(one.name, bool(one.visibility), _xls_cells(book, one)) for one in book.sheets())
    contents = workbook_contents(sheets, left_out, max_characters)
    return replace(
        contents,
        left_out=(*contents.left_out, "any charts, pictures, text boxes, headers and footers"),
    )


def _xls_cells(book: Any, sheet: Any) -> Iterator[SheetCell]:
    for row, cells in enumerate(sheet.get_rows()):
        for column, cell in enumerate(cells):
            value = cell.value
            if cell.ctype == xlrd.XL_CELL_BOOLEAN:
                value = bool(value)
            elif cell.ctype == xlrd.XL_CELL_ERROR:
                value = xlrd.error_text_from_code[value]
            key = book.xf_list[cell.xf_index].format_key
            code = _REGIONAL_FORMATS.get(key) or book.format_map[key].format_str or "General"
            yield row, column, _text(value, code, bool(book.datemode))


def _text(value: object, code: str, is_1904: bool) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return as_displayed(value, code, is_1904)
    return str(value).replace("_x000D_", "")  # Excel saves a carriage return so.
