import asyncio
import io

import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from splitsecond.attachments.reading import read_file
from splitsecond.errors import PlainError

TABLE = 'name;price\n"Café “Zoë”";3,50 €\n'


def read(data, name="file.csv", encoding=None):
    return asyncio.run(read_file(name, data, 1000, encoding))


def named(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(*pages, password=None):
    writer, file = PdfWriter(), io.BytesIO()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, drawing = writer.add_blank_page(200, 200), StreamObject()
        drawing.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F=font))
        page.replace_contents(drawing)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file)
    return file.getvalue()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_as_windows_and_spreadsheets_save_them_read_the_same(encoding, line_end):
    assert read(TABLE.replace("\n", line_end).encode(encoding)).text == TABLE


@pytest.mark.parametrize(
    "text", ["é", "café au lait", "Größe,Maß\n1,2\n", "© 2024 Acme®", "25°C or £5", "naïve – so"]
)
def test_a_short_western_file_is_not_taken_for_another_alphabet(text):
    contents = read(text.encode("cp1252"))
    assert (contents.text, contents.remark) == (text, "read as Western (Windows-1252)")
    assert read(text.encode()).text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Имя,Город\nИван,Москва\nМария,Санкт-Петербург\n", "Windows-1251"),  # noqa: RUF001
        ("id,name,mail\n" + "7,Иван,user@example.com\n" * 30, "Windows-1251"),
        ("名前,都市\n田中,東京\n鈴木,大阪\n", "Shift JIS"),
        ("姓名,城市\n张三,北京\n李四,上海\n", "GBK"),
    ],
)
def test_another_alphabets_code_page_is_read_and_named(text, encoding):
    contents = read(text.encode(encoding))
    assert contents.text == text
    assert encoding in contents.remark


def test_the_sender_can_overrule_a_guess():
    assert read("Grüße 東".encode()[:-1], encoding="utf_8").text == "Grüße \ufffd"
    with pytest.raises(PlainError, match="cannot be read as rot13"):
        read(b"text", encoding="rot13")


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_gives_its_text_and_says_what_it_could_not_read(password):
    contents = read(pdf("One", "", "Three", password=password), "a.pdf")
    assert (contents.text, contents.remark) == ("One\n\nThree", "3 pages, 1 without text")


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.txt", b"", "is empty"),
        ("a.txt", b"\xef\xbb\xbf\r\n", "is empty"),
        ("a.txt", b"a" * 1001, "more than 1,000 characters"),
        ("a.bin", bytes(range(256)), "is not text"),
        ("a.XLSX", b"PK", "Save it as CSV"),
        ("a.png", b"\x89PNG", "is a picture"),
        ("a.pdf", pdf(""), "may be a scan"),
        ("a.pdf", pdf("Secret", password="x"), "locked with a password"),
        ("a.pdf", pdf("Text")[:200], "is damaged"),
        ("a.pdf", pdf("a" * 600, "b" * 600), "more than 1,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_reason(name, data, reason):
    with pytest.raises(PlainError, match=f"^{name} .*{reason}"):
        read(data, name)
