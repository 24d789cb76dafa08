"""A text file's characters. Which code page it is in can only be guessed, so the sender may say."""

import re

import charset_normalizer
from charset_normalizer import CharsetMatch

from splitsecond.errors import PlainError

# Those that Windows saves in, with the names that people know.
ENCODINGS = {
    "utf_8": "UTF-8",
    "cp1252": "Western (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1257": "Baltic (Windows-1257)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp874": "Thai (Windows-874)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean (EUC-KR)",
    "gb18030": "Chinese (GBK)",
    "cp950": "Chinese (Big5)",
}
_WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32")
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")


def decoded(data: bytes, chosen: str | None) -> tuple[str, str | None]:
    """The text, and the one of `ENCODINGS` that it was read in, where that is open to doubt."""
    if chosen and chosen not in ENCODINGS:
        raise PlainError(f"cannot be read as {chosen}. Choose from {', '.join(ENCODINGS)}")
    text, encoding = (data.decode(chosen, "replace"), chosen) if chosen else _guessed(data)
    if text is None or _BINARY.search(text):
        raise PlainError("is not text in a known encoding. If it is text, save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text), encoding


def _guessed(data: bytes) -> tuple[str | None, str | None]:
    fitting = charset_normalizer.from_bytes(
        data, threshold=0.9, cp_isolation=[*ENCODINGS, *_WIDE], preemptive_behaviour=False
    )
    if (match := min(fitting, key=_unlikeliness, default=None)) is None:
        return None, None
    encoding = next((name for name in ENCODINGS if name in match.could_be_from_charset), None)
    return str(match), None if encoding == "utf_8" else encoding


def _unlikeliness(match: CharsetMatch) -> tuple[bool, float, bool]:
    """The library's own order can pass over valid UTF-8, and reads "señor" as "seńor"."""
    names = match.could_be_from_charset
    return "utf_8" not in names, match.chaos, "cp1252" not in names
