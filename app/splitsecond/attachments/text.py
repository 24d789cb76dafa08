"""Decoding a text file. Only Unicode can be recognised, so the sender names the code page."""

import re
from typing import NamedTuple

from splitsecond.attachments.contents import Contents, all_counted
from splitsecond.errors import PlainError


class CodePage(NamedTuple):
    name: str
    languages: str  # Windows saves these languages in this code page.


WESTERN = "cp1252"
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
}
# A log may have stray control characters, and a run of NULs after a power cut.
MAX_STRAY_CONTROLS = 3
MAX_CONTROL_SHARE = 0.05
_CONTROLS = re.compile(r"\0+|[\x01-\x06\x0e-\x19]")


def read_text(data: bytes, code_page: str) -> Contents:
    from bs4.dammit import UnicodeDammit  # It loads lxml, which would slow the server's start.

    if code_page not in CODE_PAGES:
        raise PlainError(f"cannot be read as {code_page}. Choose from {', '.join(CODE_PAGES)}")
    file = UnicodeDammit(_decoded_if_utf8(data), user_encodings=[code_page])  # type: ignore[arg-type]
    text = re.sub(r"\r\n?", "\n", file.unicode_markup or "")
    printable, controls = _CONTROLS.subn("", text)
    if controls > MAX_STRAY_CONTROLS + MAX_CONTROL_SHARE * len(printable):
        raise PlainError("is not text in a known encoding. If it is text, save it as UTF-8")
    left_out = all_counted({"damaged character": text.count("\ufffd"), "NUL": text.count("\0")})
    text = re.sub(r"\0+", " ", text).removeprefix("\ufeff")
    encoding = file.original_encoding
    if encoding in (None, file.detector.sniffed_encoding):
        return Contents(text, "", left_out)
    name = CODE_PAGES[encoding].name if encoding in CODE_PAGES else encoding
    return Contents(text, f"not UTF-8, so read as {name}. Open it to check", left_out, encoding)


def _decoded_if_utf8(data: bytes) -> str | bytes:
    """Accept UTF-8 with no more bad bytes than good letters. Detectors give up at the first one."""
    good = data.decode(errors="ignore")
    text = data.decode(errors="replace")
    non_ascii = len(good) - len(good.encode("ascii", "ignore"))
    return text if len(text) - len(good) <= non_ascii else data
