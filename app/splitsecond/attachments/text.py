"""Decoding a text file. Only Unicode can be recognised, so the sender names the code page."""

import re
from dataclasses import replace
from typing import NamedTuple

from splitsecond.attachments.contents import Contents, all_counted
from splitsecond.errors import PlainError


class CodePage(NamedTuple):
    name: str
    languages: str  # Windows saves these languages in this code page.


WESTERN = "cp1252"
UTF8 = "utf-8"
CODE_PAGES = {
    WESTERN: CodePage("Western (Windows-1252)", ""),
    "cp1250": CodePage("Central European (Windows-1250)", "bs cs hr hu pl ro sk sl sq"),
    "cp1257": CodePage("Baltic (Windows-1257)", "et lt lv"),
    "cp1254": CodePage("Turkish (Windows-1254)", "az tr"),
    "cp1251": CodePage("Cyrillic (Windows-1251)", "be bg mk ru sr uk"),
    "cp1253": CodePage("Greek (Windows-1253)", "el"),
    "cp1255": CodePage("Hebrew (Windows-1255)", "he"),
    "cp1256": CodePage("Arabic (Windows-1256)", "ar fa ur"),
    "cp874": CodePage("Thai (Windows-874)", "th"),
    "cp932": CodePage("Japanese (Shift JIS)", "ja"),
    "cp949": CodePage("Korean (EUC-KR)", "ko"),
    "cp950": CodePage("Chinese (Big5)", "zh-HK zh-TW"),
    "gb18030": CodePage("Chinese (GBK)", "zh"),
    UTF8: CodePage("Unicode (UTF-8)", ""),
}
# A log may have stray bytes, and a run of NULs after a power cut.
MAX_STRAY_BYTES = 3
MAX_CONTROL_SHARE = 0.05
MAX_UNICODE_CONTROL_SHARE = 0.25  # Binary files are seldom valid Unicode.
_BAD_BYTE = re.compile(r"[\udc80-\udcff]")
_CONTROLS = re.compile(r"\0+|[\x01-\x06\x0e-\x19]")


def read_text(data: bytes, code_page: str) -> Contents:
    from bs4.dammit import UnicodeDammit  # It loads lxml, which would slow the server's start.

    if code_page not in CODE_PAGES:
        raise PlainError(f"cannot be read as {code_page}. Choose from {', '.join(CODE_PAGES)}")
    file = UnicodeDammit(data, user_encodings=[UTF8, code_page])
    text = file.unicode_markup or ""
    encoding = file.original_encoding
    if encoding in (None, UTF8, file.detector.sniffed_encoding):
        return _checked(text, is_unicode=not file.contains_replacement_characters)
    if code_page == UTF8 or _is_damaged_utf8(data, fits_code_page=encoding == code_page):
        return _checked(data.decode("utf-8-sig", "replace"), is_unicode=False)
    contents = _checked(text, is_unicode=False)
    name = CODE_PAGES[encoding].name if encoding in CODE_PAGES else encoding
    remark = f"not UTF-8, so read as {name}. Open it to check"
    return replace(contents, remark=remark, code_page=encoding)


def _is_damaged_utf8(data: bytes, *, fits_code_page: bool) -> bool:
    """Return whether most bytes past ASCII are UTF-8. Detectors give up at the first bad one."""
    # A code page's letters can be UTF-8 by chance, so a word counts only if all of it is.
    words = re.findall(r"[^\0-\x7f]{1,8}", data.decode(errors="surrogateescape"))
    intact = sum(len(word.encode()) for word in words if not _BAD_BYTE.search(word))
    damaged = sum(byte > 0x7F for byte in data) - intact
    return damaged < intact or (damaged <= MAX_STRAY_BYTES and not fits_code_page)


def _checked(text: str, *, is_unicode: bool) -> Contents:
    max_control_share = MAX_UNICODE_CONTROL_SHARE if is_unicode else MAX_CONTROL_SHARE
    text = re.sub(r"\r\n?", "\n", text)
    printable, controls = _CONTROLS.subn("", text)
    if controls > min(len(printable), MAX_STRAY_BYTES + max_control_share * len(printable)):
        raise PlainError("is not text in a known encoding. If it is text, save it as UTF-8")
    left_out = all_counted({"damaged character": text.count("\ufffd"), "NUL": text.count("\0")})
    return Contents(re.sub(r"\0+", " ", text), "", left_out)
