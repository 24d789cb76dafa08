"""Decoding a text file. Only Unicode can be recognised, so the sender names the code page."""

import re
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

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
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")


def decode_text(data: bytes, code_page: str) -> tuple[str, str | None]:
    """Return the text and its encoding, which is None for UTF-8 or after a byte order mark."""
    if code_page not in CODE_PAGES:
        raise PlainError(f"cannot be read as {code_page}. Choose from {', '.join(CODE_PAGES)}")
    if not data:  # UnicodeDammit would log a failure to decode.
        return "", None
    file = UnicodeDammit(data, user_encodings=["utf-8", code_page])
    text = file.unicode_markup
    encoding = file.original_encoding
    if text is None or _BINARY.search(text):
        raise PlainError("is not text in a known encoding. If it is text, save it as UTF-8")
    is_certain = encoding in ("utf-8", file.detector.sniffed_encoding)
    return re.sub(r"\r\n?", "\n", text), None if is_certain else encoding
