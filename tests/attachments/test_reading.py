import asyncio
import io

import psutil
import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from splitsecond.attachments.reading import Contents, read_file
from splitsecond.child.sandbox import MAX_CHILDREN
from splitsecond.errors import PlainError

TABLE = 'name;price\n"Café “Zoë”";3,50 €\n'


def read(data, name="file.csv", code_page="cp1252"):
    return asyncio.run(read_file(name, data, 1000, code_page))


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
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_files_as_windows_and_spreadsheets_save_them_read_the_same(encoding, line_end):
    assert read(TABLE.replace("\n", line_end).encode(encoding)).text == TABLE


@pytest.mark.parametrize(
    "text", ["é", "café au lait", "Größe,Maß\n1,2\n", "© 2024 Acme®", "25°C or £5", "£5,£6,£7"]
)
def test_a_short_western_file_is_not_taken_for_another_alphabet(text):
    contents = read(text.encode("cp1252"))
    assert contents.text == text
    assert "not UTF-8, so read as Western" in contents.remark
    assert read(text.encode()) == Contents(text)


@pytest.mark.parametrize(
    ("text", "code_page"),
    [
        ("Иван,Москва", "cp1251"),
        ("田中,東京", "cp932"),
        ("张三,北京", "gb18030"),
        ("Łódź", "cp1250"),
        ("PŘÍŠERA", "cp1250"),  # These are partly UTF-8, by chance.
        ("学校,时间", "gb18030"),
        ("1,홍길동", "cp949"),
        ("ราคา,จำนวน", "cp874"),
        ("Від,Сім", "cp1251"),
    ],
)
def test_the_senders_code_page_is_used_for_all_but_unicode(text, code_page):
    contents = read(text.encode(code_page), code_page=code_page)
    assert (contents.text, contents.code_page) == (text, code_page)
    assert read(text.encode(), code_page=code_page) == Contents(text)


def test_a_code_page_that_does_not_fit_gives_way_to_a_named_guess():
    text = "名前,都市。\n田中,東京。\n鈴木,大阪。\n"
    contents = read(text.encode("cp932"))
    assert contents.text == text
    assert "Shift JIS" in contents.remark


@pytest.mark.parametrize("code_page", ["cp1252", "cp1251", "gb18030"])
@pytest.mark.parametrize(
    ("data", "text", "left_out"),
    [
        (b"caf\xc3\xa9\nsent \xff\n", "café\nsent \ufffd\n", ("1 damaged character",)),
        (b"\xef\xbb\xbfsent \xe9t", "sent \ufffdt", ("1 damaged character",)),
        ("日志,結束".encode()[:-1], "日志,結\ufffd", ("1 damaged character",)),
        (b"\x02W 12.5kg\x03\n" * 20, "\x02W 12.5kg\x03\n" * 20, ()),
        (b"up\n" + bytes(500) + b"restarted\n", "up\n restarted\n", ("500 NULs",)),
        (b"\x1b[32mok\x1b[m\x0f 14 pages\n" * 20, "\x1b[32mok\x1b[m\x0f 14 pages\n" * 20, ()),
    ],
    ids=["bad byte", "after a mark", "cut short", "serial", "power cut", "terminal"],
)
def test_a_log_with_stray_bytes_is_still_utf8(data, text, left_out, code_page):
    assert read(data, "a.log", code_page) == Contents(text, "", left_out)


def test_a_byte_that_is_in_no_encoding_of_the_senders_is_replaced():
    assert read(b"bad \x81 here") == Contents("bad \ufffd here", "", ("1 damaged character",))


def test_utf8_can_be_chosen_however_damaged_it_is():
    assert read(b"\xc3\xa9 \xff\xff\xff\xff", code_page="utf-8").text == "é " + "\ufffd" * 4


def test_a_byte_order_mark_outweighs_bytes_that_look_like_utf8():
    assert read("a金金金金".encode("utf-16")) == Contents("a金金金金")


def test_an_unknown_code_page_is_refused():
    with pytest.raises(PlainError, match="cannot be read as rot13"):
        read(b"text", code_page="rot13")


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
        ("a.txt", "no mark".encode("utf-16-le"), "save it as UTF-8"),
        ("a.NUMBERS", b"PK", "Export it to Excel"),
        ("a.png", b"\x89PNG\r\n\x1a\n", "is a picture, and not text"),
        ("a.png", b"\x89PNG", "is damaged or cut short"),
        ("a.png", b"\x89PNG\n\x1a\n\0\0\0", "is damaged or cut short"),
        ("a.JPG", bytes(100), "is damaged or cut short"),
        ("a.avif", b"\0\0\0", "is damaged or cut short"),
        ("a.pdf", pdf("").replace(b"/Count 1", b"/Count 2001"), "more than 2,000 pages"),
        ("a.pdf", pdf(*[""] * 2001).replace(b"/Count 2001", b"/Count    1"), "than 2,000 pages"),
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


def test_files_wait_for_a_reader():
    async def read_all():
        others = set(psutil.Process().children())
        peak = 0
        reading = asyncio.gather(*(read_file("a.pdf", pdf(text), 1000) for text in "abc"))
        while not (await asyncio.wait([reading], timeout=0.01))[0]:
            peak = max(peak, len(set(psutil.Process().children()) - others))
        return peak, [contents.text for contents in await reading]

    assert asyncio.run(read_all()) == (MAX_CHILDREN, ["a", "b", "c"])
