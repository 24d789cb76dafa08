"""Workbooks, whose cells must read as the sheet displays them."""

import datetime
from itertools import product

import openpyxl
import pytest
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.utils.datetime import MAC_EPOCH

from splitsecond.attachments.readers.office import package
from splitsecond.attachments.readers.office.cell_format import as_displayed
from splitsecond.attachments.readers.office.reader import read
from splitsecond.errors import PlainError
from tests.attachments.office_files import edited, opendocument, saved

LIMIT = 10_000


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def rows_of(data):
    lines = read(data, LIMIT).text.splitlines()
    rows = (line for line in lines if line.startswith("|") and "---" not in line)
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


def ods(rows):
    table = f'<table:table table:name="Stock">{rows}</table:table>'
    return opendocument("spreadsheet", table)


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (12.0, "General", "12"),
        (4006381333931, "General", "4006381333931"),
        (-1234.5, 'General" kg"', "-1234.5 kg"),
        (2.675, "0.00", "2.68"),
        (0.256, "0.0%", "25.6%"),
        (42, "00000", "00042"),
        (1.25, "# ?/?", "1 1/4"),
        (12345.678, "0.00E+00", "1.23E+04"),
        (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €"),
        (1234.5, "[$-10409]#,##0.00", "1,234.50"),
        (-1234.5, '"$"#,##0.00_);[Red]("$"#,##0.00)', "($1,234.50)"),
        (-1234.5, "#,##0.00;[Red]#,##0.00", "-1,234.50"),
        (-1234.5, '"$"#,##0.00_);[Color10]"$"#,##0', "-$1,235"),
        (-12, "[Red][<=100]0;[Blue]0", "-12"),
        (-12, '0" Dr";[Red]0" Cr"', "12 Cr"),
        (-0.001, "0.00E+00", "-1.00E-03"),
        (-0.001, "0.0;[Red]0.0", "0.0"),
        (45123, "dd/mm/yyyy", "16/07/2023"),
        (45123, "DD.MM.YYYY", "16.07.2023"),
        (45123.999, "ddd d mmm yy", "Sun 16 Jul 23"),
        (45123, '[$-411]ggge"年"m"月"d"日"(aaa)', "2023年7月16日(Sun)"),
        (45123.52, "yyyy-mm-dd h:mm", "2023-07-16 12:28"),
        (0.354166666666666, "h:mm AM/PM", "8:30 AM"),
        (0.5625, "h AM/PM", "1 PM"),
        (0.00123, "mm:ss.0", "01:46.3"),
        (1.5625, "[h]:mm", "37:30"),
        (-0.0625, "[h]:mm", "-1:30"),
        (9, ";;;", "9"),
        (1e12, "yyyy-mm-dd", "1000000000000"),
    ],
)
def test_a_number_reads_as_its_format_displays_it(number, code, shown):
    assert as_displayed(number, code, is_1904=False) == shown


@pytest.mark.parametrize("is_1904", [False, True])
def test_each_type_of_cell_reads_as_in_the_sheet(is_1904):
    times = [datetime.date(2024, 2, 29), datetime.time(9, 5), datetime.timedelta(hours=37.5)]
    book = workbook([*times, 45.5, True, "#DIV/0!", "007", "a_b_\n*c*"])
    book.active["A1"].number_format = "mm-dd-yy"  # This is the built-in date of the user's region.
    book.active["D1"].number_format = "£0.00"
    if is_1904:
        book.epoch = MAC_EPOCH
    assert rows_of(saved(book)) == [
        ["2024-02-29", "9:05:00", "37:30:00", "£45.50", "TRUE", "#DIV/0!", "007", "a_b_<br>*c*"]
    ]


def test_a_cells_text_keeps_the_meaning_of_its_look():
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "3"))
    unit = CellRichText(
        TextBlock(InlineFont(rFont="Symbol"), "m"), TextBlock(InlineFont(rFont="Arial"), "g")
    )
    book = workbook([power, unit, "ü", "103"])
    book.active["B1"].font = Font(name="Symbol")
    book.active["C1"].font = Font(name="Wingdings")
    assert rows_of(saved(book)) == [["10<sup>3</sup>", "μg", "✓", "103"]]


@pytest.mark.parametrize(
    ("escaped", "text"),
    [
        ("a_x000D_\nb_x000A_c_x000B_d", "a<br>b<br>c<br>d"),
        ("First_x005F_x0020_Name", "First_x0020_Name"),
        ("_xD83C__xDF31_", "🌱"),
    ],
)
def test_escaped_characters_are_decoded_once(escaped, text):
    assert rows_of(saved(workbook([escaped]))) == [[text]]


def test_hidden_rows_and_columns_are_marked_in_each_format():
    rows = [["Crop", "Cost"], ["Kale", "9"]]
    new = workbook(*rows)
    new.active.row_dimensions[2].hidden = True
    new.active.column_dimensions.group("B", "D", hidden=True)
    old = xlwt.Workbook()
    sheet = old.add_sheet("Old")
    for row, column in product(range(2), repeat=2):
        sheet.write(row, column, rows[row][column])
    sheet.row(1).hidden = True
    sheet.col(1).hidden = True
    cell = "<table:table-cell><text:p>{}</text:p></table:table-cell>".format
    opened = ods(
        f"""<table:table-column/><table:table-column table:visibility="collapse"/>
        <table:table-row>{cell("Crop")}{cell("Cost")}</table:table-row>
        <table:table-row table:visibility="filter">{cell("Kale")}{cell(9)}</table:table-row>"""
    )
    for data in (saved(new), saved(old), opened):
        assert rows_of(data) == [["Crop", "[Hidden column] Cost"], ["[Hidden row] Kale", "9"]]


def test_empty_and_merged_cells_keep_their_columns():
    book = workbook(["Crop", None, None, "Autumn"], ["Kale", 9, None, 26], [None, None, None, 41])
    book.active.merge_cells("A1:B1")
    data = edited(saved(book), b'<dimension ref="A1:D3"', b'<dimension ref="A1:A1"')
    assert rows_of(data) == [
        ["Crop", "", "", "Autumn"],
        ["Kale", "9", "", "26"],
        ["", "", "", "41"],
    ]


def test_every_sheet_is_named_and_what_is_not_read_is_counted():
    book = workbook(["a"])
    book.active.add_chart(BarChart())
    book.active["A1"].comment = Comment("Check", "Ada")
    book.active["A1"].hyperlink = "https://example.org/"
    book.active.oddHeader.center.text = "Draft"
    book.create_sheet("Rates").sheet_state = "hidden"
    contents = read(saved(book), LIMIT)
    assert (
        contents.text == "## Sheet: Sheet\n\n| a |\n| --- |\n\n## Sheet: Rates (hidden)\n\n[Empty]"
    )
    assert contents.remark == "2 sheets"
    assert contents.left_out == ("1 page header", "1 chart", "1 comment", "1 link target")


@pytest.mark.parametrize(
    ("value", "shown"), [(b"", "=A1*2"), (b"<v>0</v>", "=A1*2"), (b"<v>6</v>", "6")]
)
def test_a_formula_gives_its_saved_result_or_else_itself(value, shown):
    data = edited(saved(workbook([3, "=A1*2", 0])), b"</f><v></v>", b"</f>" + value)
    assert rows_of(data) == [["3", shown, "0"]]
    assert read(data, LIMIT).left_out == (() if shown == "6" else ("1 formula result",))


def test_an_invalid_style_or_date_does_not_cost_the_values():
    book = workbook([5551234567])
    book.active["A1"].number_format = "yyyy-mm-dd"
    data = edited(saved(book), b"<fill><patternFill/></fill>", b"<fill/>")
    assert rows_of(data) == [["5551234567"]]


def test_a_far_away_cell_does_not_fill_the_text_with_gaps():
    book = workbook(["a"])
    book.active["XFD90000"] = "z"
    assert rows_of(saved(book)) == [["a", *[""] * 11], [""] * 12, [*[""] * 11, "z"]]


def test_a_workbook_past_a_limit_is_not_read_to_its_end(monkeypatch):
    data = saved(workbook(*[["word" * 10]] * 100))
    assert 1000 < len(read(data, 1000).text) < 1200
    with pytest.raises(PlainError, match="more than 100 characters"):
        read(saved(workbook(range(100))), 100)
    monkeypatch.setattr(package, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(PlainError, match="unpacks to more than"):
        read(data, LIMIT)


def test_an_old_workbook_reads_like_a_new_one():
    book = xlwt.Workbook()
    book.dates_1904 = True
    row = book.add_sheet("Old").row(0)
    row.write(0, datetime.date(2024, 2, 29), xlwt.easyxf(num_format_str="d mmm yyyy"))
    row.write(2, 0.5, xlwt.easyxf(num_format_str="0%"))
    row.write(3, False)
    row.set_cell_error(4, "#REF!")
    row.set_cell_rich_text(5, ["10", ("3", xlwt.easyfont("escapement superscript"))])
    row.write(6, xlwt.Formula("C1*2"))
    assert rows_of(saved(book)) == [["29 Feb 2024", "", "50%", "FALSE", "#REF!", "10<sup>3</sup>"]]
    assert "1 empty formula" in read(saved(book), LIMIT).left_out


def test_an_opendocument_sheet_gives_its_displayed_text_and_skips_repeated_gaps():
    data = ods(
        """<table:table-row>
          <table:table-cell office:value="0.256"><text:p>25,6<text:s/>%</text:p></table:table-cell>
          <table:covered-table-cell/>
          <table:table-cell table:number-columns-repeated="2"><text:p>x</text:p></table:table-cell>
          <table:table-cell table:number-columns-repeated="16000"/>
        </table:table-row>
        <table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>
        <table:table-row><table:table-cell table:formula="of:=1+1"/></table:table-row>"""
    )
    assert read(data, LIMIT).text.startswith("## Sheet: Stock\n")
    assert rows_of(data) == [["25,6 %", "", "x", "x"], [""] * 4, ["=1+1", "", "", ""]]


def test_an_opendocument_value_without_text_keeps_its_type():
    data = ods(
        """<table:table-row>
          <table:table-cell office:value-type="percentage" office:value="0.07"/>
          <table:table-cell office:value-type="currency" office:value="4.5" office:currency="EUR"/>
          <table:table-cell office:value-type="time" office:time-value="PT09H05M00S"/>
        </table:table-row>"""
    )
    assert rows_of(data) == [["7%", "4.5 EUR", "09:05:00"]]


def test_a_cell_repeated_a_billion_times_stops_at_the_limit():
    data = ods(
        """<table:table-row table:number-rows-repeated="1000000">
        <table:table-cell table:number-columns-repeated="1000"><text:p>x</text:p></table:table-cell>
        </table:table-row>"""
    )
    assert LIMIT < len(read(data, LIMIT).text) < 2 * LIMIT
