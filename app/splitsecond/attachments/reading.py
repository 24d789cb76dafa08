"""A file's text, or the reason that it has none."""

import asyncio
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

import charset_normalizer

from splitsecond.errors import PlainError

MAX_FILE_BYTES = 25 * 2**20
PDF_TIME_LIMIT_S = 60

# Those that Windows saves in, with the names that people know.
_UNICODE = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32")
_CODE_PAGES = {
    **{f"cp{number}": f"Windows-{number}" for number in range(1250, 1259)},
    **{"cp874": "Windows-874", "cp932": "Shift JIS", "cp949": "EUC-KR", "cp950": "Big5"},
    "gb18030": "GBK",
}
# A short file fits many encodings, and the library would take "café" for another alphabet.
_LIKELIEST = ("utf_8", "cp1252")
_BINARY = re.compile(r"[\x00-\x06\x0e-\x19]")
_ADVICE = {
    "is a spreadsheet. Save it as CSV": (".xlsx", ".xls", ".ods", ".numbers"),
    "is a formatted document. Save it as PDF or plain text": (
        *(".docx", ".doc", ".odt", ".rtf", ".pages", ".pptx", ".ppt", ".odp", ".epub"),
    ),
    "is a picture, and only text can be attached": (
        *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".bmp", ".tif", ".tiff"),
    ),
    "is an archive. Unpack it first": (".zip", ".gz", ".tgz", ".7z", ".rar", ".tar", ".xz"),
}


@dataclass(frozen=True)
class Contents:
    text: str
    remark: str = ""  # what the sender should know about how it was read


async def read_file(name: str, data: bytes, max_characters: int) -> Contents:
    try:
        contents = await _contents(PurePath(name).suffix.lower(), data, max_characters)
        if not contents.text.strip():
            raise PlainError("is empty")
        if len(contents.text) > max_characters:
            raise _too_long(max_characters)
    except PlainError as error:
        raise PlainError(f"{name} {error}.") from error
    return contents


async def _contents(suffix: str, data: bytes, max_characters: int) -> Contents:
    if data and (suffix == ".pdf" or data.startswith(b"%PDF-")):
        return await _pdf_contents(data, max_characters)
    for advice, suffixes in _ADVICE.items():
        if suffix in suffixes:
            raise PlainError(advice)
    if len(data) > 4 * (max_characters + 1):  # no encoding has longer characters
        raise _too_long(max_characters)
    return await asyncio.to_thread(_text_contents, data)


def _text_contents(data: bytes) -> Contents:
    fitting = charset_normalizer.from_bytes(
        data, threshold=0.9, cp_isolation=[*_UNICODE, *_CODE_PAGES], preemptive_behaviour=False
    )
    match = min(
        fitting, key=lambda m: [e not in m.could_be_from_charset for e in _LIKELIEST], default=None
    )
    if match is None or _BINARY.search(text := str(match)):
        raise PlainError("is not text in a known encoding. If it is text, save it as UTF-8")
    names = match.could_be_from_charset
    guess = (
        None if "utf_8" in names else _CODE_PAGES.get("cp1252" if "cp1252" in names else names[0])
    )
    return Contents(re.sub(r"\r\n?", "\n", text), f"read as {guess}" if guess else "")


async def _pdf_contents(data: bytes, max_characters: int) -> Contents:
    """In a process of its own: a PDF can take minutes of Python, and no token may wait for that."""
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-P", "-m", "splitsecond.attachments.pdf", str(max_characters))
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(data), PDF_TIME_LIMIT_S)
    except TimeoutError as error:
        raise PlainError(f"was still being read after {PDF_TIME_LIMIT_S} s. Split it") from error
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    remark, _, text = output.decode().partition("\n")
    if process.returncode:
        raise PlainError(remark or "is damaged, or is not a PDF")
    return Contents(text, remark)


def _too_long(max_characters: int) -> PlainError:
    return PlainError(f"has more than {max_characters:,} characters. Attach a part of it")
