"""Documents and slides, and how a file finds its reader."""

import asyncio
import io
import subprocess
import sys

import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from splitsecond.attachments import reading
from splitsecond.attachments.extractor import extract
from splitsecond.attachments.readers.office.reader import read
from splitsecond.errors import PlainError
from tests.attachments.office_files import edited, opendocument, parts_of, saved, zipped
from tests.support import vision

LIMIT = 10_000
COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
SYMBOL = "<w:rFonts w:ascii='Symbol'/>"
PLACE = (0, 0, 10**6, 10**6)
# The template's styles are left out, since they are slow to read.
WORD_PARTS = {
    name: xml for name, xml in parts_of(saved(docx.Document())).items() if len(xml) < 5000
}


def picture():
    return io.BytesIO(vision.saved(Image.new("RGB", (8, 8))))


def word(body):
    document = f"<w:document {nsdecls('w', 'm')}><w:body>{body}</w:body></w:document>"
    return zipped(WORD_PARTS | {"word/document.xml": document})


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t xml:space='preserve'>{text}</w:t></w:r>"


def test_a_word_document_keeps_its_structure_and_counts_its_pictures():
    document = docx.Document()
    document.add_heading("Minutes", 2)
    paragraph = document.add_paragraph(r"See shop/__init__.py and C:\a\_b, at 10")
    paragraph.add_run("3").font.superscript = True
    document.add_comment(paragraph.runs, "Is it?", author="Ada")
    document.add_paragraph("Dig", "List Number")
    document.add_picture(picture())
    document.add_paragraph("Sow", "List Number")
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Crop"
    table.cell(1, 2).text = "26"
    document.sections[0].header.paragraphs[0].text = "Draft"
    contents = read(saved(document), LIMIT)
    assert contents.text.split("\n\n") == [
        "## Minutes",
        r"See shop/__init__.py and C:\a\_b, at 10<sup>3</sup> [Comment by Ada: Is it?]",
        "1. Dig",
        "[Picture]",
        "2. Sow",
        "| Crop |  |  |\n| --- | --- | --- |\n|  |  | 26 |",
        "[Page header: Draft]",
    ]
    assert contents.left_out == ("1 picture",)


@pytest.mark.parametrize(
    ("paragraph", "text"),
    [
        (f"<w:moveFrom>{run('there')}</w:moveFrom><w:moveTo>{run('here')}</w:moveTo>", "here"),
        (
            f"<w:fldSimple w:instr='HYPERLINK \"https://example.org/a_b\"'>{run('Map')}</w:fldSimple>",
            "[Map](https://example.org/a_b)",
        ),
        (
            "<m:oMath><m:f><m:num><m:r><m:t>a</m:t></m:r></m:num>"
            "<m:den><m:r><m:t>b</m:t></m:r></m:den></m:f></m:oMath>",
            r"$\frac{a}{b}$",
        ),
        (
            f"<w:r><w:pict><w:txbxContent><w:p>{run('Box')}</w:p></w:txbxContent></w:pict></w:r>",
            "Box",
        ),
        (f"{run('5')}<w:r><w:sym w:font='Symbol' w:char='F06D'/></w:r>{run('g')}", "5μg"),
        (run("5") + run("m", SYMBOL) + run("g") + run(" \uf0b3 2", SYMBOL), "5μg ≥ 2"),
        (run("ü", "<w:rFonts w:ascii='Wingdings'/>"), "✓"),
        (run("a", "<w:vanish/>") + run("b", "<w:vanish w:val='0'/>"), "[Hidden: a]b"),
        (
            run("10", "<w:position w:val='1'/>") + run("3", "<w:position w:val='8'/>"),
            "10<sup>3</sup>",
        ),
        ("<w:r><w:tab/><w:t>9</w:t><w:tab/><w:ptab/><w:t>41</w:t></w:r>", "\t9\t\t41"),
        (f"<w:r><w:noBreakHyphen/></w:r>{run('5')}", "-5"),
        (run("M", "<w:strike/>") + run("ay", "<w:b/><w:strike/>"), "~~May~~"),
        (run("Sign with ~~~~"), "Sign with ~~~~"),
        (
            "<w:r><w:fldChar w:fldCharType='begin'><w:ffData><w:checkBox><w:checked/></w:checkBox>"
            f"</w:ffData></w:fldChar><w:fldChar w:fldCharType='end'/></w:r>{run('Yes')}",
            "☒Yes",
        ),
    ],
    ids=lambda value: "" if "<" in value else value,
)
def test_what_stands_in_a_paragraph_is_read(paragraph, text):
    assert read(word(f"<w:p>{paragraph}</w:p>"), LIMIT).text == text


def test_a_runs_look_may_come_from_a_style_and_counts_outside_the_body_too():
    document = docx.Document()
    greek = document.styles.add_style("Greek", WD_STYLE_TYPE.CHARACTER)
    unit = document.styles.add_style("Unit", WD_STYLE_TYPE.CHARACTER)
    greek.font.name = "Symbol"
    unit.base_style = greek
    document.styles.add_style("Answer", WD_STYLE_TYPE.PARAGRAPH).font.hidden = True
    document.add_paragraph("42", "Answer")
    document.sections[0].footer.paragraphs[0].add_run("m", unit)
    assert read(saved(document), LIMIT).text == "[Hidden: 42]\n\n[Page footer: μ]"


def test_an_unknown_symbol_is_counted():
    sign = run("M", "<w:rFonts w:ascii='Webdings'/>")
    contents = read(word(f"<w:p>{sign}</w:p>"), LIMIT)
    assert (contents.text, contents.left_out) == ("\ufffd", ("1 symbol",))


def test_tracked_changes_are_accepted_and_deletions_are_counted():
    changes = f"<w:ins>{run('60')}</w:ins><w:del><w:r><w:delText>50</w:delText></w:r></w:del>"
    contents = read(word(f"<w:p>{changes}</w:p>"), LIMIT)
    assert (contents.text, contents.left_out) == ("60", ("1 tracked deletion",))


def test_a_forms_rows_are_read_and_a_deleted_row_is_not():
    a, b, c = (f"<w:tc><w:p>{run(text)}</w:p></w:tc>" for text in "abc")
    rows = f"""<w:tr>{a}</w:tr><w:tr><w:trPr><w:del/></w:trPr>{b}</w:tr>
        <w:sdt><w:sdtContent><w:tr>{c}</w:tr></w:sdtContent></w:sdt>"""
    assert read(word(f"<w:tbl>{rows}</w:tbl>"), LIMIT).text == "| a |\n| --- |\n| c |"


def test_slides_come_in_the_order_shown_with_groups_tables_charts_and_notes():
    deck = pptx.Presentation()
    second, first = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (6, 5))
    order = deck.element.sldIdLst
    order.append(order[0])
    first.shapes.title.text = "Compost"
    first.notes_slide.notes_text_frame.text = "Smile"
    second.element.set("show", "0")
    second.shapes.add_group_shape().shapes.add_textbox(*PLACE).text = "Grouped"
    second.shapes.add_table(1, 2, *PLACE).table.cell(0, 1).text = "Weeks"
    chart = CategoryChartData(number_format="0%")
    chart.categories = ["May"]
    chart.add_series("Share", [0.1 + 0.2])
    second.shapes.add_chart(XL_CHART_TYPE.PIE, *PLACE, chart)
    contents = read(saved(deck), LIMIT)
    assert contents.text.split("\n\n") == [
        "[Slide 1]",
        "## Compost",
        "> Speaker notes: Smile",
        "[Slide 2, hidden]",
        "Grouped",
        "|  | Weeks |\n| --- | --- |",
        "|  | Share |\n| --- | --- |\n| May | 30% |",
    ]
    assert contents.remark == "2 slides"


def test_a_charts_gaps_stay_in_place_and_a_chart_that_is_no_table_is_counted():
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    bars = CategoryChartData()
    bars.categories = ["May", "June", "July"]
    bars.add_series("Kale", [None, 9, 26])
    shapes.add_chart(XL_CHART_TYPE.BAR_CLUSTERED, *PLACE, bars)
    dots = XyChartData()
    dots.add_series("Rain").add_data_point(1, 2)
    shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, *PLACE, dots)
    contents = read(saved(deck), LIMIT)
    assert contents.text.endswith("| May |  |\n| June | 9 |\n| July | 26 |")
    assert contents.left_out == ("1 chart",)


def test_a_slides_footer_is_read():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = "Draft"
    data = edited(saved(deck), b'<p:ph type="title"/>', b'<p:ph type="ftr"/>')
    assert read(data, LIMIT).text == "[Slide 1]\n\nDraft"


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ('<a:rPr baseline="-25000"/><a:t>2', "<sub>2</sub>"),
        ('<a:rPr><a:latin typeface="Symbol"/></a:rPr><a:t>m', "μ"),
        ('<a:rPr><a:sym typeface="Wingdings"/></a:rPr><a:t>a \uf0e0 b', "a → b"),
    ],
)
def test_a_slides_text_keeps_the_meaning_of_its_look(style, text):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_textbox(*PLACE).text = "Marker"
    data = edited(saved(deck), b"<a:t>Marker", style.encode())
    assert read(data, LIMIT).text == f"[Slide 1]\n\n{text}"


@pytest.mark.parametrize(
    ("setting", "text"),
    [
        ("style:font-name='Symbol'", "5μ λ"),
        ("text:display='none'", "5[Hidden: m] [Hidden: l]"),
        ("style:text-position='33% 58%'", "5<sup>m</sup> <sup>l</sup>"),
    ],
)
def test_an_opendocument_text_keeps_the_meaning_of_its_look(setting, text):
    style = f"<style:style style:name='A'><style:text-properties {setting}/></style:style>"
    spans = "<text:span text:style-name='A'><text:span>m</text:span><text:s/>l</text:span>"
    body = f"<text:p>5{spans}</text:p>"
    assert read(opendocument("text", body, style), LIMIT).text == text


def test_an_opendocuments_tabs_are_kept():
    data = opendocument("text", "<text:p>Plums<text:tab/><text:tab/>41</text:p>")
    assert read(data, LIMIT).text == "Plums\t\t41"


def test_a_book_is_read_in_the_order_of_its_spine():
    page = "<html xmlns='http://www.w3.org/1999/xhtml'><body><h1>{}</h1></body></html>".format
    item = "<item id='{0}' href='{0}.xhtml' media-type='application/xhtml+xml'/>".format
    parts = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": """<container><rootfiles><rootfile full-path='book.opf'/>
            </rootfiles></container>""",
        "book.opf": f"""<package xmlns='http://www.idpf.org/2007/opf'>
            <manifest>{item("a")}{item("b")}</manifest>
            <spine><itemref idref='b'/><itemref idref='a'/></spine></package>""",
        "a.xhtml": page("Sow"),
        "b.xhtml": page("Dig"),
    }
    assert read(zipped(parts), LIMIT).text == "# Dig\n\n# Sow"


def test_an_opendocument_shapes_text_stays_apart_from_the_paragraph():
    shape = "<draw:ellipse><text:p>12</text:p><text:p>34</text:p></draw:ellipse>"
    contents = read(opendocument("text", f"<text:p>56{shape}<draw:control/></text:p>"), LIMIT)
    assert (contents.text, contents.left_out) == ("56\n\n12\n\n34", ("1 form field",))


def test_an_opendocument_text_keeps_its_notes_comments_frames_and_list_labels():
    styles = """<style:style style:name="Low" style:family="text">
        <style:text-properties style:text-position="sub 58%"/></style:style>
      <text:list-style style:name="Roman"><text:list-level-style-number text:level="1"
        style:num-format="I" style:num-suffix="." text:start-value="14"/></text:list-style>"""
    body = """<draw:frame><draw:text-box><text:p>Box</text:p></draw:text-box></draw:frame>
      <text:p>CO<text:span text:style-name="Low">2</text:span><text:note text:id="a">
        <text:note-body><text:p>A gas</text:p></text:note-body></text:note><office:annotation>
        <dc:creator>Ada</dc:creator><text:p>Why?</text:p></office:annotation>rose</text:p>
      <text:list text:style-name="Roman">
        <text:list-item><text:p>Dig</text:p></text:list-item></text:list>"""
    assert read(opendocument("text", body, styles), LIMIT).text.split("\n\n") == [
        "Box",
        "CO<sub>2</sub>[^1] [Comment by Ada: Why?] rose",
        "XIV. Dig",
        "[^1]: A gas",
    ]


def test_opendocument_slides_are_numbered():
    box = "<draw:frame><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>".format
    notes = f"<presentation:notes>{box('Smile')}</presentation:notes>"
    data = opendocument("presentation", f"<draw:page/><draw:page>{box('Hello')}{notes}</draw:page>")
    assert (
        read(data, LIMIT).text == "## [Slide 1]\n\n## [Slide 2]\n\nHello\n\n> Speaker notes: Smile"
    )


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.rtf", rb"{\rtf1\ansi Caf\'e9\tab {\deleted 50}60\par}", "Café\t~~50~~60"),
        ("a.doc", b"MIME-Version: 1.0\nContent-Type: text/html\n\n<p>Hello</p>", "Hello"),
        ("a.xls", b"<table><tr><td><td>007</table>", "|  | 007 |\n| --- | --- |"),
        ("a.xls", word(f"<w:p>{run('Hello')}</w:p>"), "Hello"),
        (
            "a.dotm",
            edited(
                word(f"<w:p>{run('Hello')}</w:p>"),
                b"openxmlformats-officedocument.wordprocessingml.document.main",
                b"ms-word.template.macroEnabledTemplate.main",
            ),
            "Hello",
        ),
    ],
    ids=["rtf", "web archive", "html", "misnamed", "template"],
)
def test_a_file_is_read_by_what_it_holds(name, data, text):
    assert extract(reading._reader_for(name[1:], data).module, data, LIMIT)[0] == text


def test_a_csv_file_named_as_a_workbook_is_text():
    assert asyncio.run(reading.read_file("a.xls", b"a;b\n", LIMIT)).text == "a;b\n"


def only_a_picture():
    document = docx.Document()
    document.add_picture(picture())
    return saved(document)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"), "locked with a password"),
        (
            zipped(
                parts_of(opendocument("text", "")) | {"META-INF/manifest.xml": "<encryption-data/>"}
            ),
            "locked with a password",
        ),
        (COMPOUND_FILE + "__properties_version1.0".encode("utf-16-le"), "an Outlook message"),
        (zipped({"Index/Document.iwa": ""}), "Keynote"),
        (zipped({"notes.txt": ""}), "is an archive"),
        (b"a,b\n1,2\n", "If it is text, rename it"),
        (only_a_picture(), "has pictures but no text"),
        (opendocument("presentation", "<draw:page/>"), "has no text"),
        (rb"{\rtf1 Hel", "is cut short"),
        (opendocument("text", "<text:p>word</text:p>" * LIMIT), "more than 10,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(data, reason):
    with pytest.raises(PlainError, match=reason):
        read(data, LIMIT)


@pytest.mark.slow
def test_the_readers_libraries_stay_out_of_the_web_process():
    program = "import sys, splitsecond.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "splitsecond.attachments.reading" in modules
    assert not {"anydoc", "markdownify", "openpyxl", "pi_heif", "xlfmt", "xlrd"} & set(modules)


def test_a_document_is_read_in_the_sandbox_unless_it_is_cut_short():
    data = word(f"<w:p>{run('Hello')}</w:p>")
    assert asyncio.run(reading.read_file("a.DOCX", data, LIMIT)) == reading.Contents("Hello")
    with pytest.raises(PlainError, match=r"^a\.docx is damaged, or is not an Office"):
        asyncio.run(reading.read_file("a.docx", data[:-100], LIMIT))
