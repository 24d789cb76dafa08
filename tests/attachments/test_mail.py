import asyncio
import base64
from email.message import EmailMessage

import pytest

from splitsecond.attachments.readers.mail import read
from splitsecond.attachments.reading import read_file
from splitsecond.errors import PlainError


def mail(body="Hello", subject="Hall", **options):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(body, **options)
    return message


def contents_of(message):
    return read(bytes(message), 10_000)


@pytest.mark.parametrize("transfer_encoding", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize(
    ("text", "charset"),
    [("60 €", "utf-8"), ("60 €", "iso-8859-15"), ("Зал", "koi8-r"), ("会場", "iso-2022-jp")],
)
def test_headers_and_body_are_decoded(text, charset, transfer_encoding):
    message = mail(text, text, charset=charset, cte=transfer_encoding)
    assert contents_of(message).text == f"Subject: {text}\n\n{text}"


@pytest.mark.parametrize(
    ("label", "text", "encoding"),
    [
        ("iso-8859-1", "“60 €”", "cp1252"),
        ("gb2312", "朱镕基", "gbk"),
        ("x-sjis", "会場①", "cp932"),
        ("utf-7", "60 €", "utf-7"),
        ("us-ascii", "café", "utf-8"),
        ("unknown-8bit", "café", "cp1252"),
    ],
)
def test_a_charset_is_read_as_mail_programs_mean_it(label, text, encoding):
    data = f"To: a\r\nContent-Type: text/plain; charset={label}\r\n\r\n{text}".encode(encoding)
    assert contents_of(data).text == f"To: a\n\n{text}"


@pytest.mark.parametrize(
    ("label", "text", "encoding"),
    [("GB2312", "朱镕基", "gbk"), ("iso-8859-8-i", "שלום", "cp1255"), ("latin1", "€", "cp1252")],
)
def test_a_headers_charset_is_read_as_mail_programs_mean_it(label, text, encoding):
    word = f"=?{label}?B?{base64.b64encode(text.encode(encoding)).decode()}?="
    data = f'To: {word} <a@x>\nContent-Disposition: attachment; filename="{word}"\n\n'
    assert contents_of(data.encode()).text == f"To: {text} <a@x>\n\n[Attached file {text}]"


@pytest.mark.parametrize(
    ("text", "code_page"),
    [("To: a\n\n1. Привет мир", "cp1251"), ("Subject: Grüße\n\nHi", "cp1252")],
)
def test_unlabelled_bytes_are_read_in_the_senders_code_page_which_is_named(text, code_page):
    contents = read(text.encode(code_page), 10_000, code_page)
    assert (contents.text, contents.code_page) == (text, code_page)
    assert "so read as" in contents.remark
    assert read(text.encode(), 10_000, code_page).code_page is None


def test_the_code_page_goes_into_the_sandbox_and_comes_back():
    contents = asyncio.run(read_file("a.eml", "To: Иван".encode("cp1251"), 100, "cp1251"))
    assert (contents.text, contents.code_page) == ("To: Иван", "cp1251")


@pytest.mark.parametrize(
    ("html", "rest"), [("", ""), ("<title>Ad</title><p>&nbsp;</p>", ""), ("<img>", "\n\n[Picture]")]
)
def test_html_without_words_does_not_replace_the_plain_body(html, rest):
    message = mail("The fee is 60.")
    message.add_alternative(html, subtype="html")
    assert contents_of(message).text == f"Subject: Hall\n\nThe fee is 60.{rest}"


def test_a_bad_byte_costs_one_character_and_is_counted():
    contents = contents_of(b"To: a\nContent-Type: text/plain; charset=utf-8\n\n\xe2\x82\xac \xff")
    assert (contents.text, contents.left_out) == ("To: a\n\n€ \ufffd", ("1 damaged character",))


def test_a_space_may_follow_the_transfer_encoding():
    assert contents_of(b"To: a\nContent-Transfer-Encoding: BASE64 \n\nSGk=").text == "To: a\n\nHi"


def test_headers_stay_as_written_and_routing_is_dropped():
    data = 'Received: by x\nFROM: Doe, Zoë <z@example.org>\nTo: "=?utf-8?q?Ren=C3=A9?="\n <r@x>\n\n'
    assert contents_of(data.encode()).text == 'From: Doe, Zoë <z@example.org>\nTo: "René" <r@x>'


def test_flowed_lines_are_joined():
    data = b"To: a\nContent-Type: text/plain; format=flowed\n\nOne \nline\n-- \nAda"
    assert contents_of(data).text == "To: a\n\nOne line\n-- \nAda"


def test_html_is_read_once_as_text_with_its_links_and_tables():
    html = """<title>Ad</title><style>p {color: red}</style><table><tr><td>
      <p>Your <b>a_b_c</b> <a href="https://example.org/">order</a></p><img src="cid:logo">
      <table><tr><td rowspan=2>Kale<td>9<tr><td>26</table></td></tr></table>"""
    message = mail("Open this in a browser.")
    message.add_alternative(html, subtype="html")
    message.get_body().add_related(b"", "image", "png", cid="<logo>")
    contents = contents_of(message)
    assert contents.text.split("\n\n") == [
        "Subject: Hall",
        "Your a_b_c [order](https://example.org/)",
        "[Picture]",
        "| Kale | 9 |\n| --- | --- |\n|  | 26 |",
    ]
    assert contents.left_out == ("1 picture",)


def test_a_forwarded_message_is_read_and_attached_files_are_named():
    inner, outer = mail("Inner", "First"), mail()
    inner.add_attachment(b"%PDF", "application", "pdf", filename="Menü.pdf")
    outer.add_attachment(inner)
    contents = contents_of(outer)
    assert contents.text.endswith(
        "Hello\n\n[Forwarded message]\n\nSubject: First\n\nInner\n\n[Attached file Menü.pdf]"
    )
    assert contents.left_out == ("the attached file Menü.pdf",)
    assert contents_of(bytes(outer)[:-30]).left_out[-1] == "its end, which is missing"


def test_a_forwarded_message_may_be_in_base64():
    headers = b"To: a\nContent-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
    data = headers + base64.encodebytes(bytes(mail()))
    assert contents_of(data).text.endswith("Subject: Hall\n\nHello")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"Just some words", "has no e-mail headers"),
        (b"To: a\nContent-Type: application/pkcs7-mime\n\nAAAA", "is encrypted"),
        (b"To: a\nContent-Type: multipart/mixed; boundary=x\n\nHello", "is damaged"),
    ],
)
def test_a_refusal_names_the_cause(data, reason):
    with pytest.raises(PlainError, match=reason):
        contents_of(data)
