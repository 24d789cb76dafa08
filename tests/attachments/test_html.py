import pytest

from splitsecond.attachments.readers.html import read

ROWS = "<tr><td>Item<td>Debit<td>Credit<tr><td>Pay<td><td>50"
TABLE = "| Item | Debit | Credit |\n| --- | --- | --- |\n| Pay |  | 50 |"


def text_of(html):
    return read(html.encode(), 10_000).text


@pytest.mark.parametrize(
    "html",
    [
        f"<table role=presentation>{ROWS}</table>",
        f"<table>{ROWS.replace('Pay', '<table><tr><td>Pay</table>')}</table>",
        f"<table><tr><td><td><tr><td>&nbsp;<td><table>{ROWS}</table></table>",
        "<table><tr><td>" * 30 + f"<table>{ROWS}" + "</table>" * 31,
    ],
    ids=["role", "holds a table", "margins", "deep"],
)
def test_a_table_of_data_keeps_its_rows_and_empty_cells(html):
    assert text_of(html) == TABLE


@pytest.mark.parametrize(
    "html",
    [
        f"<table><tr><td>Logo<td>Menu<tr><td colspan=2><table>{ROWS}</table></table>",
        f"<table role=presentation><tr><td>Logo<td>Menu<tr><td><td><table>{ROWS}</table></table>",
        f"<table><caption>Logo</caption><p>Menu</p>{ROWS}</table>",
    ],
    ids=["one row of columns", "role", "outside the cells"],
)
def test_what_only_surrounds_a_table_becomes_paragraphs(html):
    assert text_of(html) == f"Logo\n\nMenu\n\n{TABLE}"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("a<br><br><br>b<pre>c\n\n\n  d\n```</pre>", "a  \n\nb\n\n````\nc\n\n\n  d\n```\n````"),
        ("10<span style='vertical-align: super'>3</span>", "10<sup>3</sup>"),
        ("5 <span style='font-family:\"Symbol\",serif'>m<!-- a --></span>g", "5 μg"),
        ("<font face=Wingdings>J</font>", "☺"),
    ],
)
def test_text_keeps_its_meaning(html, text):
    assert text_of(html) == text


def test_a_page_is_read_by_its_label_or_else_in_the_senders_code_page():
    labelled = read("<meta charset=koi8-r>Иван".encode("koi8-r"), 100, "cp1251")
    assert (labelled.text, labelled.code_page) == ("Иван", None)
    unlabelled = read("<p>Иван".encode("cp1251"), 100, "cp1251")
    assert (unlabelled.text, unlabelled.code_page) == ("Иван", "cp1251")
