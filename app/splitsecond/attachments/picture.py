"""Reading a file or a data URL into a picture that any browser and any projector accepts."""

import asyncio
import base64
import hashlib
import re
from functools import lru_cache
from urllib.parse import unquote

from splitsecond.child.sandbox import SandboxedFileReader, SandboxLimits
from splitsecond.errors import PlainError, RefusalError
from splitsecond.protocol.request import Picture

MAX_CACHED_PICTURES = 64

_PIXELS = SandboxedFileReader(
    "splitsecond.attachments.pixels",
    SandboxLimits(cpu_s=20, memory_mb=1500),  # A WebP with the most pixels takes 1,100 MB.
    over_limit_advice="Shrink it first",
    crash_reason="is truncated or damaged. Save it again",
)
# The keys are Pillow's names. No other decoder is ever tried: one of them would run Ghostscript.
_READABLE = {
    "PNG": rb"\x89PNG\r\n",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{13}\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"\0\0\0.ftyp(?:avi[fs]|m[is]f1.{4,20}avi[fs])",
    "HEIF": rb"\0\0\0.ftyp(?:he[iv][cxms]|m[is]f1)",
}
_UNREADABLE = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\0\0\0\x0cjP  ",
    "Photoshop": rb"8BPS\0",
}
_DRAWINGS = {"SVG": rb"(?:\xef\xbb\xbf)?\s*(?:<[?!].{0,1000})?<svg", "PostScript": rb"%!PS"}


def is_picture(data: bytes) -> bool:
    """Return whether the data starts like a picture, readable or not. An SVG counts as text."""
    return _format(data, _READABLE | _UNREADABLE) is not None


async def read_picture(name: str, data: bytes) -> Picture:
    """Normalise a picture. The result is deterministic, and reading it again does not change it."""
    try:
        subtype, image, (width, height) = await _PIXELS.read(data, _readable_format(data))
    except PlainError as error:
        raise RefusalError(f"{name} {error}.") from error
    url = f"data:image/{subtype};base64,{base64.b64encode(image).decode()}"
    return Picture(url, width, height)


async def picture_from_url(url: str) -> Picture:
    """Read the picture in a data URL. Refuse any other URL without fetching it."""
    data, digest = await asyncio.to_thread(_data_and_digest, url)
    entry = _cache_entry(digest)
    if not entry:
        entry.append(await read_picture("The picture", data))
    return entry[0]


def _data_and_digest(url: str) -> tuple[bytes, bytes]:
    header = re.match(r"data:[^,]*;base64,", url, re.IGNORECASE)
    if not header:
        raise RefusalError(
            "A picture's URL is never fetched. Send its bytes, as data:image/png;base64,…"
        )
    try:
        # Some clients leave the padding out.
        data = base64.b64decode(unquote(url[header.end() :]) + "==")
    except ValueError as error:
        raise RefusalError("The picture's data is not valid base64.") from error
    return data, hashlib.sha256(data).digest()


@lru_cache(MAX_CACHED_PICTURES)
def _cache_entry(_digest: bytes) -> list[Picture]:
    """Return the list that caches a file's picture, since clients resend it with each message."""
    return []


def _readable_format(data: bytes) -> str:
    if found := _format(data, _READABLE):
        return found
    if found := _format(data, _UNREADABLE | _DRAWINGS):
        raise PlainError(f"is in the {found} format, which cannot be read. Save it as PNG or JPEG")
    if not data:
        raise PlainError("is empty")
    formats = ", ".join(_READABLE)
    raise PlainError(f"is in none of the formats that can be read ({formats}), or is damaged")


def _format(data: bytes, signatures: dict[str, bytes]) -> str | None:
    for name, signature in signatures.items():
        if re.match(signature, data[:2000], re.DOTALL):
            return name
    return None
