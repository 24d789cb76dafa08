"""Reading an attached file's text. A file that has none is refused with the reason."""

import asyncio
from pathlib import PurePath

from splitsecond.attachments.contents import Contents
from splitsecond.attachments.picture import is_picture
from splitsecond.attachments.text import WESTERN, read_text
from splitsecond.child.sandbox import SandboxedFileReader, SandboxLimits
from splitsecond.errors import PlainError

MAX_FILE_BYTES = 25 * 2**20

_PDF = SandboxedFileReader(
    "splitsecond.attachments.extractor",
    SandboxLimits(cpu_s=60, memory_mb=500),
    over_limit_advice="Split it",
    crash_reason="is damaged, or is not a PDF",
)
_ADVICE = {
    "is a spreadsheet. Save it as CSV": (".xlsx", ".xls", ".ods", ".numbers"),
    "is a formatted document. Save it as PDF or plain text": (
        *(".docx", ".doc", ".odt", ".rtf", ".pages", ".pptx", ".ppt", ".odp", ".epub"),
    ),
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
            raise _too_long(max_characters)
    except PlainError as error:
        raise PlainError(f"{name} {error}.") from error
    return contents


async def _contents(suffix: str, data: bytes, max_characters: int, code_page: str) -> Contents:
    if not data:
        return Contents("")
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        return Contents(*await _PDF.read("pdf", data, max_characters))
    if is_picture(data):
        raise PlainError("is a picture, and not text")
    for advice, suffixes in _ADVICE.items():
        if suffix in suffixes:
            raise PlainError(advice)
    if len(data) > 4 * (max_characters + 1):  # No encoding takes over 4 bytes a character.
        raise _too_long(max_characters)
    return await asyncio.to_thread(read_text, data, code_page)


def _too_long(max_characters: int) -> PlainError:
    return PlainError(f"has more than {max_characters:,} characters. Use a part of it")
