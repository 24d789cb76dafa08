"""Reading an attached file's text. A file that has none is refused with the reason."""

import asyncio
import re
from pathlib import PurePath

from splitsecond.attachments.contents import Contents, too_long
from splitsecond.attachments.picture import is_picture
from splitsecond.attachments.text import WESTERN, read_text
from splitsecond.child.sandbox import SandboxedFileReader, SandboxLimits
from splitsecond.errors import PlainError

MAX_FILE_BYTES = 25 * 2**20

_READER_OF_SUFFIX = {".pdf": "pdf.reader", ".eml": "mail", ".ipynb": "notebook"}
_OFFICE_SUFFIXES = (
    *(".docx", ".docm", ".dotx", ".dotm", ".odt", ".ott", ".epub"),
    *(".xlsx", ".xlsm", ".xlsb", ".xltx", ".xltm", ".ods", ".ots"),
    *(".pptx", ".pptm", ".ppsx", ".ppsm", ".potx", ".potm", ".ppt", ".pps", ".odp", ".otp"),
)
_OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_KINDS = {
    "pdf.reader": "a PDF",
    "office.reader": "an Office or OpenDocument file",
    "mail": "an e-mail",
    "notebook": "a Jupyter notebook",
    "html": "a web page",
}
_ADVICE = {
    "is a Numbers spreadsheet. Export it to Excel or CSV": (".numbers",),
    "is a Pages document. Export it to Word or PDF": (".pages",),
    "is a picture by its name, but is damaged or cut short. Save it again as PNG or JPEG": (
        *(".png", ".jpg", ".jpeg", ".jfif", ".gif", ".webp", ".avif", ".heic", ".heif", ".jxl"),
        *(".bmp", ".tif", ".tiff"),
    ),
    "is an archive. Unpack it first": (".zip", ".gz", ".tgz", ".7z", ".rar", ".tar", ".xz"),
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
        return await _extract(reader, data, max_characters)
    if is_picture(data):
        raise PlainError("is a picture, and not text")
    for advice, suffixes in _ADVICE.items():
        if suffix in suffixes:
            raise PlainError(advice)
    if len(data) > 4 * (max_characters + 1):  # No encoding takes over 4 bytes a character.
        raise too_long(max_characters)
    return await asyncio.to_thread(read_text, data, code_page)


def _reader_for(suffix: str, data: bytes) -> str | None:
    """Name the module in `readers/`. A file's first bytes count for more than its name."""
    if data.startswith(b"%PDF-"):
        return "pdf.reader"
    if is_picture(data) or any(suffix in suffixes for suffixes in _ADVICE.values()):
        return None
    if data.startswith(_OFFICE_SIGNATURES) or suffix in _OFFICE_SUFFIXES:
        return "office.reader"
    # Web sites give these names to CSV, HTML and web archives, because Office then opens them.
    if suffix in (".xls", ".doc"):
        if re.search(rb"(?im)^MIME-Version:", data[:1000]):
            return "mail"
        if re.search(rb"(?i)<(html|table)\b", data[:2000].replace(b"\0", b"")):
            return "html"
    return _READER_OF_SUFFIX.get(suffix)


async def _extract(reader: str, data: bytes, max_characters: int) -> Contents:
    extractor = SandboxedFileReader(
        "splitsecond.attachments.extractor",
        SandboxLimits(cpu_s=60, memory_mb=500),
        over_limit_advice="Split it",
        crash_reason=f"is damaged, or is not {_KINDS[reader]}",
    )
    return Contents(*await extractor.read(reader, data, max_characters))
