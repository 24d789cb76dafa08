import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitsecond.attachments.contents import markdown_table
from splitsecond.attachments.readers.pdf.reader import read
from splitsecond.errors import PlainError
from tests.attachments.pdf_files import PICTURE, annotation, button, field, grid, lines, pdf, text

HARVEST = [
    ["Crop", "Spring", "Summer", "Autumn"],
    ["Runner beans", "12", "1,200.50", "7"],
    ["Plums", "", "", "41"],
    ["Leeks", "", "", ""],
    ["Kale", "9", "", "26"],
    ["", "3", "", ""],
]
PROSE = [
    "The committee met on Tuesday to discuss",
    "the harvest, and agreed on all of these points:",
    "that the figures should be published in",
    "2025",
    "and that nobody would be blamed for them.",
]
ROTA = [["Name", "Monday", "Notes"], ["Ann", "", "Paid in full,"], ["Bob", "Late", "Call back:"]]
DIGIT_WIDTH = 5.56


def text_of(*pages, **options):
    return read(pdf(*pages, **options), 10_000).text


def cells(rows, y=700, width=90):
    return [
        text(50 + width * column, y - 18 * row, cell)
        for row, strings in enumerate(rows)
        for column, cell in enumerate(strings)
        if cell
    ]


@pytest.mark.parametrize("appearance", [{}, {"AP": {"N": b"BT (Stale) Tj ET"}}])
def test_a_fields_value_is_beside_its_label(appearance):
    page = [
        field("Tx", "f2", 350, 696, V="45.50", **appearance),
        field("Tx", "f1", 120, 696, V="Zoë Lee", **appearance),
        field("Tx", "f3", 120, 630, height=50, V="One\rTwo", Ff=1 << 12, **appearance),
        field("Tx", "f4", 120, 596),
        *[text(50, 600, "Phone:"), text(50, 665, "Notes:")],
        *[text(50, 700, "Name:"), text(280, 700, "Deposit:")],
    ]
    assert text_of(page) == "Name: Zoë Lee Deposit: 45.50\nNotes: One\nTwo\nPhone:"


def test_a_fields_value_follows_the_label_above_it():
    page = [text(50, 700, "Street"), text(200, 700, "Town"), text(350, 700, "Postcode")]
    page += [field("Tx", "a", 50, 680, V="High St"), field("Tx", "b", 200, 680)]
    page += [field("Tx", "c", 350, 680, V="AB1")]
    assert text_of(page) == "Street High St Town Postcode AB1"


SIGNATORIES = {"Landlord": "Ann Lee", "Tenant": "Bob Ray", "Guarantor": "", "Witness": "Cy Day"}


def signatures(label_rise, pitch):
    page = []
    for index, (label, value) in enumerate(SIGNATORIES.items()):
        y = 700 - pitch * index
        page += [text(50, y + label_rise, label), field("Tx", label[0], 50, y, V=value)]
    return page


@pytest.mark.parametrize(
    ("label_rise", "pitch", "other"),
    [
        (-9, 34, []),
        (-14, 32, []),
        (-9, 34, [text(50, 720, "Signed")]),
        (20, 30, []),
        (17, 34, [text(50, 583, "Signed")]),
    ],
    ids=["under", "under but far", "under a heading", "over but far", "over a remark"],
)
def test_a_label_between_two_fields_goes_with_its_own(label_rise, pitch, other):
    found = text_of(signatures(label_rise, pitch) + other).splitlines()
    expected = [f"{label} {value}".strip() for label, value in SIGNATORIES.items()]
    assert [line for line in found if line != "Signed"] == expected


def test_a_hint_under_a_field_is_not_its_label():
    page = [text(50, 720, "Born"), field("Tx", "a", 50, 700, V="3 May"), text(50, 691, "(day)")]
    assert text_of(page) == "Born 3 May\n(day)"


def test_a_label_within_a_field_comes_before_its_value():
    page = [text(52, 702, "Given name"), field("Tx", "a", 50, 700, height=24, V="Ann")]
    assert text_of(page) == "Given name Ann"


def test_a_field_is_named_if_its_label_is_in_doubt():
    found = text_of([text(50, 719, "Signed"), *signatures(-11, 30)]).splitlines()
    assert found[:5] == ["Signed", "L: Ann Lee", "Landlord", "T: Bob Ray", "Tenant"]


def test_buttons_and_choices_show_what_was_chosen():
    options = [["k", "Kale"], ["b", "Beans"], ["p", "Plums"]]
    page = [
        *[button("a", 50, 699, True), text(65, 700, "Water")],
        *[button("b", 150, 699, False), text(165, 700, "Shed")],
        *[button("c", 50, 669, False, "S", Ff=1 << 15), text(65, 670, "Small")],
        *[button("d", 150, 669, True, "L", Ff=1 << 15), text(165, 670, "Large")],
        *[text(50, 640, "Crop"), field("Ch", "e", 100, 636, Opt=options, V="b", Ff=1 << 17)],
        *[text(50, 610, "Also"), field("Ch", "f", 100, 606, Opt=options, V=["k", "p"], Ff=1 << 21)],
    ]
    expected = ["[x] Water [ ] Shed", "[ ] Small [x] Large", "Crop Beans", "Also Kale, Plums"]
    assert text_of(page).splitlines() == expected


def test_a_field_with_no_label_is_named_and_a_hidden_one_is_not_read():
    page = [field("Tx", "f1", 50, 700, V="R-9", TU="Reference")]
    page += [field("Tx", "f2", 50, 600, V="Hidden", F=2)]
    page += [field("Tx", "PIN", 50, 500, V="1234", Ff=1 << 13)]
    assert text_of(page) == "Reference: R-9\nPIN: ****"


def test_a_grid_of_fields_is_a_table():
    rows = [["Item", "Count", "Price"], ["Seeds", "", "4.50"], ["Twine", "2", ""]]
    fields = [
        field("Tx", f"{row}{column}", 50 + 90 * column, 696 - 18 * row, 80, V=rows[row][column])
        for row in (1, 2)
        for column in range(3)
    ]
    assert text_of(cells(rows[:1]) + fields) == markdown_table(rows)


def test_values_that_are_drawn_or_typed_over_a_form_join_their_labels():
    page = [text(50, 700, "Name:"), text(50, 675, "Crop: __________"), text(50, 650, "Plot:")]
    page += [text(50, 600, "Thank you."), text(150, 701, "Ann Lee"), text(80, 676, "Beans")]
    page += [annotation("FreeText", 150, 646, Contents="North 17")]
    assert text_of(page) == "Name: Ann Lee\nCrop: Beans\nPlot: North 17\nThank you."


@pytest.mark.parametrize("is_ruled", [False, True])
def test_flattened_or_underlined_values_join_labels_that_have_no_colon(is_ruled):
    page = []
    values = []
    for index, (label, value) in enumerate(SIGNATORIES.items()):
        y = 700 - 20 * index
        page.append(text(50, y, label))
        drawn = text(150, y, value, "Times-Roman")
        values.append(f"{drawn} 150 {y - 3} m 300 {y - 3} l S" if is_ruled else drawn.encode())
    expected = [f"{label} {value}".strip() for label, value in SIGNATORIES.items()]
    assert text_of(page + values).splitlines() == expected


@pytest.mark.parametrize("pitch", [12, 24])
def test_blocks_side_by_side_in_two_fonts_are_read_one_after_the_other(pitch):
    sender, recipient = ["Acme Ltd", "1 Mill Lane", "York"], ["Ann Lee", "12 High St", "Leeds"]
    page = lines(50, 700, sender, pitch, font="Times-Roman") + lines(300, 700, recipient, pitch)
    assert text_of(page).splitlines() == sender + recipient


def test_a_numerator_follows_the_start_of_its_equation():
    page = [text(100, 690, "E = m +", "Times-Roman"), text(142, 697, "a")]
    page += [
        text(151, 697, "+ b"),
        "142 694 m 165 694 l S",
        text(150, 683, "c"),
        text(280, 690, "(1)"),
    ]
    assert text_of(page).split()[:8] == ["E", "=", "m", "+", "a", "+", "b", "c"]


@pytest.mark.parametrize(
    "pieces",
    [
        ["הספרייה פתוחה ", "12", " שעות ביום"],
        ["הורידו את ", "Python 3.12", " מהאתר עד ", "31/12/2025", "."],
        ["המחיר ", "1,250.50", " ₪, כולל ", "17%", " מס!"],
        ["يفتح المتحف ", "9", " ساعات كل يوم"],
        ["أرسل ملف ", "Google Chrome", " إلى المكتب ", "١٢٣", "؟"],
    ],
    ids=range(5),
)
def test_a_right_to_left_line_is_in_reading_order(pieces):
    drawn = [piece if index % 2 else piece[::-1] for index, piece in enumerate(pieces)]
    assert text_of([text(50, 700, "".join(reversed(drawn)), "Any")]) == "".join(pieces)


def test_a_number_is_read_before_its_unit():
    drawn = "בלבד"[::-1] + " GB 512 " + "עם"[::-1] + " Windows 11 " + "מחשב"[::-1]
    assert text_of([text(50, 700, drawn, "Any")]) == "מחשב Windows 11 עם 512 GB בלבד"


def test_hebrew_in_an_english_line_is_reversed_alone():
    drawn = "The words " + "שלום עולם"[::-1] + " are a greeting."
    assert text_of([text(50, 700, drawn, "Any")]) == "The words שלום עולם are a greeting."


def test_a_label_comes_first_whatever_the_direction_of_its_value():
    english = [text(50, 700, "Name:"), field("Tx", "a", 100, 696, V="אברהם כהן")]
    hebrew = [text(300, 700, "שם:"[::-1], "Any"), field("Tx", "b", 190, 696, V="Ann Lee")]
    assert text_of(english, hebrew) == "Name: אברהם כהן\n\nשם: Ann Lee"


def test_joined_shapes_become_ordinary_letters():
    page = [text(50, 700, "\ufee1\ufefc\ufeb3", "Any"), text(50, 680, "o\ufb03ce ½ m²", "Any")]
    assert text_of(page) == "سلام\noffice ½ m²"


@pytest.mark.parametrize("rules", [[], grid(range(45, 406, 90), range(713, 604, -18))])
def test_a_table_keeps_its_empty_cells(rules):
    page = [text(50, 740, PROSE[0]), *rules, *cells(HARVEST), text(50, 570, PROSE[1])]
    assert text_of(page) == f"{PROSE[0]}\n\n{markdown_table(HARVEST)}\n\n{PROSE[1]}"


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.none() | st.integers(0, 999), min_size=3, max_size=3), max_size=5),
    st.booleans(),
)
def test_no_number_changes_its_column(numbers, is_flush_right):
    body = [["Kale", *("" if n is None else str(n) for n in row)] for row in [*numbers, [1, 2, 3]]]
    page = cells(HARVEST[:1])
    for row, (label, *strings) in enumerate(body, 1):
        page.append(text(50, 700 - 18 * row, label))
        for column, string in enumerate(strings, 1):
            shift = 80 - DIGIT_WIDTH * len(string) if is_flush_right else 0
            page.append(text(50 + 90 * column + shift, 700 - 18 * row, string))
    assert text_of(page) == markdown_table([HARVEST[0], *body])


def test_a_table_may_be_drawn_column_by_column():
    rows = HARVEST[:5]
    page = [text(50 + 90 * x, 700 - 18 * y, rows[y][x]) for x in range(4) for y in range(5)]
    assert text_of(page) == markdown_table(rows)


@pytest.mark.parametrize(
    "more",
    [
        [["Pears", "", "", "5"], ["Figs", "", "", "6"]],
        [["Row10", "", "", ""], ["Row11", "", "8", ""], ["Row12", "", "", ""]],
        [["Pears", "", "", "Few"], ["Figs", "", "", "Many"]],
    ],
    ids=["figures", "sparse", "words"],
)
def test_a_table_keeps_its_columns_on_the_next_page(more):
    assert text_of(cells(HARVEST), cells(more)).endswith("\n\n" + markdown_table(more))


def test_a_cell_may_end_in_a_comma_or_a_colon():
    assert text_of(cells(ROTA)) == markdown_table(ROTA)


@pytest.mark.parametrize("style", [{"size": 13}, {"font": "Times-Roman"}, {}])
def test_a_heading_between_two_tables_parts_them(style):
    page = [*cells(ROTA), text(50, 646, "Harvest", **style), *cells(HARVEST, 628, width=100)]
    assert text_of(page) == f"{markdown_table(ROTA)}\n\nHarvest\n\n{markdown_table(HARVEST)}"


def test_a_subheading_stays_in_its_table_though_a_bracket_hangs():
    rows = [["Item", "Last", "Now"], ["Cash", "10", "20"], ["Debts", "", ""], ["Loan", "(400)", ""]]
    page = [*cells(rows[:2]), text(50, 664, "Debts", "Times-Roman"), text(50, 646, "Loan")]
    assert text_of([*page, text(131.1, 646, "(400)")]) == markdown_table(rows)


def test_a_figure_on_a_cells_second_line_stays_in_the_cell():
    page = [*cells(HARVEST[:2]), text(50, 658, "Plums"), *lines(140, 664, ["Lot", "12"], 11)]
    page += [text(320, 658, "41"), *cells(HARVEST[4:5], 635)]
    rows = [*HARVEST[:2], ["Plums", "Lot<br>12", "", "41"], HARVEST[4]]
    assert text_of(page) == markdown_table(rows)


def test_a_caption_and_a_numbered_heading_are_not_rows():
    page = [*cells(HARVEST), text(135, 592, "Table 1: Yield")]
    page += [text(50, 574, "2", size=13), text(70, 574, "Method", size=13)]
    assert text_of(page) == f"{markdown_table(HARVEST)}\n\nTable 1: Yield\n2 Method"


def test_addresses_over_a_table_are_not_its_header():
    page = lines(50, 742, ["Bill to", "Ann Lee"]) + lines(230, 742, ["Ship to", "Bob Ray"])
    expected = f"Bill to\nAnn Lee\nShip to\nBob Ray\n\n{markdown_table(HARVEST)}"
    assert text_of(page + cells(HARVEST)) == expected


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_turned_page_reads_the_same(rotation):
    assert text_of(cells(HARVEST), rotation=rotation) == markdown_table(HARVEST)
    assert text_of(["0 1 -1 0 800 0 cm", *cells(HARVEST)]) == markdown_table(HARVEST)


def test_columns_of_prose_are_read_one_after_the_other():
    page = lines(50, 700, PROSE) + lines(300, 700, PROSE[::-1])
    assert text_of(page).splitlines() == PROSE + PROSE[::-1]


@pytest.mark.parametrize("markers", [["1.", "2.", "3."], ["-"] * 3, ["(a)", "(b)", "(c)"]])
def test_a_list_is_not_a_table(markers):
    rows = [[marker, item] for marker, item in zip(markers, ["Dig", "Sow", "Reap"], strict=True)]
    assert text_of(cells(rows)).splitlines() == [" ".join(row) for row in rows]


def test_code_keeps_its_spaces():
    code = ["def total(rows):", "    low  = 1    # first", "    high = 22   # last", "    return"]
    assert text_of(lines(50, 700, code, font="Courier")).splitlines() == code


def test_chinese_and_japanese_gain_no_spaces():
    strings = ["図書館は12時間、開いています。", "图书馆欢迎 visitors 参观。"]
    assert text_of(lines(50, 700, strings, font="Any")).splitlines() == strings


def test_a_raised_digit_does_not_join_the_number_before_it():
    assert text_of([text(50, 700, "10"), text(50 + 2 * DIGIT_WIDTH, 704, "6", size=7)]) == "10^6"


def test_what_is_left_out_is_named():
    first = [text(50, 700, "One"), PICTURE, annotation("Text", 50, 600, Contents="Why?")]
    contents = read(pdf(first, [PICTURE], [PICTURE], [], [PICTURE]), 1000)
    assert contents.remark == "5 pages, 4 without text"
    assert contents.left_out == ("1 comment", "1 picture", "3 scanned or drawn pages (2–3, 5)")


def test_a_scan_with_a_stamp_is_named_as_a_scan():
    scan = PICTURE.replace("100 0 0 100 300 300", "560 0 0 760 20 20")
    stamped = [scan, text(50, 10, "Scanned on 3 May, page 1")]
    recognised = [scan, *lines(50, 700, PROSE * 3)]
    contents = read(pdf(stamped, recognised), 1000)
    assert contents.left_out == ("1 picture", "1 scanned or drawn page (1)")


def test_a_scan_is_refused():
    with pytest.raises(PlainError, match="may be a scan"):
        text_of([PICTURE])


def test_reading_stops_once_the_text_is_past_the_limit():
    assert 200 < len(read(pdf(*[lines(50, 700, PROSE)] * 10), 200).text) < 400


def test_a_browsers_print_reads_as_its_page(page):
    sentences = [
        "הורידו את Python 3.12 מהאתר (בחינם) עד 31/12/2025.",
        "Windows היא מערכת הפעלה של Microsoft",
        "הוסיפו 1½ כוסות, שָׁלוֹם",
        "لا يمكن تشغيل Google Chrome على الأجهزة (القديمة) الآن.",
        "تاريخ الإصدار 2024-03-15 والخصم 15% فقط",
        "יש לשלוח 3 PDF למשרד עם Windows 11 חדש",
        "أرسل 3 PDF من نظام Windows 11 الآن",
    ]
    page.set_content("".join(f"<p dir=rtl>{sentence}</p>" for sentence in sentences))
    assert read(page.pdf(), 1000).text.splitlines() == sentences


@pytest.mark.parametrize("attributes", ["border=1", "width=100%", "cellpadding=8"])
@pytest.mark.parametrize(
    "rows", [HARVEST, [["מוצר", "אביב", "קיץ"], ["כרוב", "", "41"], ["סלק", "9", ""]]], ids="lr"
)
def test_a_browsers_table_keeps_its_empty_cells(page, rows, attributes):
    body = "".join("<tr><td>" + "<td>".join(row) for row in rows)
    direction = "ltr" if rows is HARVEST else "rtl"
    page.set_content(f"<table dir={direction} {attributes}>{body}</table>")
    assert read(page.pdf(), 1000).text == markdown_table(rows)


def test_cells_are_told_apart_where_their_gap_is_no_wider_than_a_space(page):
    page.set_content("<table>" + "".join("<tr><td>" + "<td>".join(row) for row in HARVEST))
    assert read(page.pdf(), 1000).text == markdown_table(HARVEST)


@pytest.mark.parametrize("alignment", ["left", "right"])
@pytest.mark.parametrize(
    "rows",
    [
        HARVEST,
        [["Size", "10", "20"], ["Small", "", "4.5"], ["Large", "7", "9"]],
        [["Crop", "Lost", "Sold"], ["Plums", "", "41"], ["Kale", "", "9"]],
    ],
    ids=["words", "figures", "empty column"],
)
def test_centred_headings_keep_their_cells(page, rows, alignment):
    header = "<tr><th>" + "<th>".join(rows[0])
    body = "".join("<tr><td>" + "<td>".join(row) for row in rows[1:])
    style = f"<style>td + td {{ text-align: {alignment} }} td {{ padding: 4px 12px }}</style>"
    page.set_content(f"{style}<table width=100%>{header}{body}</table>")
    assert read(page.pdf(), 1000).text == markdown_table(rows)


def test_cells_of_several_lines_stay_in_their_row(page):
    rows = [
        ["Item", "Sold<br>last year", "Sold<br>this year", "Change"],
        ["Spade<br><small>Steel, with ash handle</small>", "2", "", "-2"],
        ["Hose<br>green<br>long", "", "30", "30"],
        ["Twine", "4<br>rolls", "5", ""],
    ]
    body = "".join("<tr><td>" + "<td>".join(row) for row in rows)
    page.set_content(f"<table cellpadding=6>{body}</table><p>Thank you.")
    table = markdown_table(rows).replace("<small>", "").replace("</small>", "")
    assert read(page.pdf(), 1000).text == f"{table}\n\nThank you."


def test_a_header_starts_a_new_table_but_a_blank_row_does_not(page):
    rows = "<tr><th>Name<th>Shift<tr><td>Ann<td>Late<tr><td>Cy<td>Off"
    rows += "<tr><td>&nbsp;<tr><td>Bob<td>Early"
    table = f"<table width=100% cellpadding=4>{rows}</table>"
    page.set_content(f"{table}<b>Next week</b>{table}")
    expected = markdown_table([["Name", "Shift"], ["Ann", "Late"], ["Cy", "Off"], ["Bob", "Early"]])
    assert read(page.pdf(), 1000).text == f"{expected}\n\nNext week\n\n{expected}"
