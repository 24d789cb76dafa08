"""Reading an attached file's text. A file that has none is refused with the reason."""

import asyncio
import re
from pathlib import PurePath
from typing import NamedTuple

from splitsecond.attachments.contents import Contents, too_long
from splitsecond.attachments.picture import is_picture
from splitsecond.attachments.text import WESTERN, read_text
from splitsecond.child.sandbox import SandboxedFileReader, SandboxLimits
from splitsecond.errors import PlainError

MAX_FILE_BYTES = 25 * 2**20


class _Reader(NamedTuple):
    module: str  # This is its name in `readers/`.
    kind: str
    takes_code_page: bool = False


_PDF = _Reader("pdf.reader", "a PDF")
_OFFICE = _Reader("office.reader", "an Office or OpenDocument file")
_NOTEBOOK = _Reader("notebook", "a Jupyter notebook")
_MAIL = _Reader("mail", "an e-mail", takes_code_page=True)
_HTML = _Reader("html", "a web page", takes_code_page=True)
_READER_OF_SUFFIX = {
    ".pdf": _PDF,
    ".ipynb": _NOTEBOOK,
    ".eml": _MAIL,
    **dict.fromkeys([".docx", ".docm", ".dotx", ".dotm", ".odt", ".ott", ".epub"], _OFFICE),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xltx", ".xltm", ".ods", ".ots"], _OFFICE),
    **dict.fromkeys([".pptx", ".pptm", ".ppsx", ".ppsm", ".potx", ".potm"], _OFFICE),
    **dict.fromkeys([".ppt", ".pps", ".odp", ".otp"], _OFFICE),
}
_OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_ARCHIVE = "is an archive. Unpack it first"
_BAD_PICTURE = "is a picture by its name, but is damaged or cut short. Save it again as PNG or JPEG"
_REFUSAL_OF_SUFFIX = {
    ".numbers": "is a Numbers spreadsheet. Export it to Excel or CSV",
    ".pages": "is a Pages document. Export it to Word or PDF",
    **dict.fromkeys([".zip", ".gz", ".tgz", ".7z", ".rar", ".tar", ".xz"], _ARCHIVE),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".jfif", ".gif", ".webp", ".avif"], _BAD_PICTURE),
    **dict.fromkeys([".heic", ".heif", ".jxl", ".bmp", ".tif", ".tiff"], _BAD_PICTURE),
}


async def read_file(
    name: str, data: bytes, max_characters: int, code_page: str = WESTERN
) -> Contents:
    try:
        contents = await _contents(PurePath(name).suffix.lower(), data, max_characters, code_page)
        if not contents.text.strip():
            raise PlainError("is empty")
        if len(contents.text) > max_characters:
            raise too_long(max_characters)
    except PlainError as error:
        raise PlainError(f"{name} {error}.") from error
    return contents


async def _contents(suffix: str, data: bytes, max_characters: int, code_page: str) -> Contents:
    if not data:
        return Contents("")
    if reader := _reader_for(suffix, data):
        return await _extract(reader, data, max_characters, code_page)
    if len(data) > 4 * (max_characters + 1):  # No encoding takes over 4 bytes a character.
        raise too_long(max_characters)
    return await asyncio.to_thread(read_text, data, code_page)


def _reader_for(suffix: str, data: bytes) -> _Reader | None:
    """Choose a reader, or none for plain text. A file's first bytes outweigh its name."""
    if data.startswith(b"%PDF-"):
        return _PDF
    if is_picture(data):
        raise PlainError("is a picture, and not text")
    if suffix in _REFUSAL_OF_SUFFIX:
        raise PlainError(_REFUSAL_OF_SUFFIX[suffix])
    if data.startswith(_OFFICE_SIGNATURES):
        return _OFFICE
    # Web sites give these names to CSV, HTML and web archives, because Office then opens them.
    if suffix in (".xls", ".doc"):
        if re.search(rb"(?im)^MIME-Version:", data[:1000]):
            return _MAIL
        if re.search(rb"(?i)<(html|table)\b", data[:2000].replace(b"\0", b"")):
            return _HTML
    return _READER_OF_SUFFIX.get(suffix)


async def _extract(reader: _Reader, data: bytes, max_characters: int, code_page: str) -> Contents:
    extractor = SandboxedFileReader(
        "splitsecond.attachments.extractor",
        SandboxLimits(cpu_s=60, memory_mb=500),
        over_limit_advice="Split it",
        crash_reason=f"is damaged, or is not {reader.kind}",
    )
    options = [code_page] if reader.takes_code_page else []
    return Contents(*await extractor.read(reader.module, data, max_characters, *options))
