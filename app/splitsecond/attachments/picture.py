"""A file or a data URL as a picture that any browser can show and any projector can read."""

import asyncio
import base64
import hashlib
import re
from functools import lru_cache
from urllib.parse import unquote

from splitsecond.child.sandbox import Reader, SandboxLimits
from splitsecond.errors import PlainError, RefusalError
from splitsecond.protocol.request import Picture

REMEMBERED = 64

_PIXELS = Reader(
    "splitsecond.attachments.pixels",
    SandboxLimits(cpu_s=20, memory_mb=1500),  # A WebP with the most pixels takes 1,100 MB.
    over_limit_advice="Shrink it first",
    crash_reason="is truncated or damaged. Save it again",
)
# Under Pillow's names. No other decoder is ever tried: one of them would run Ghostscript.
_READABLE = {
    "PNG": rb"\x89PNG\r\n",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{13}\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"\0\0\0.ftyp(?:avi[fs]|m[is]f1.{4,20}avi[fs])",
}
_UNREADABLE = {
    "HEIC": rb"\0\0\0.ftyp(?:he[iv][cxms]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\0\0\0\x0cjP  ",
    "Photoshop": rb"8BPS\0",
}
_DRAWINGS = {"SVG": rb"(?:\xef\xbb\xbf)?\s*(?:<[?!].{0,1000})?<svg", "PostScript": rb"%!PS"}


def is_picture(data: bytes) -> bool:
    """By its first bytes, and whether or not it can be read. An SVG counts as text."""
    return _format(data, _READABLE | _UNREADABLE) is not None


async def read_picture(name: str, data: bytes) -> Picture:
    """The same bytes give the same picture, and so do that picture's own."""
    try:
        subtype, image, (width, height) = await _PIXELS.read(data, _readable_format(data))
    except PlainError as error:
        raise RefusalError(f"{name} {error}.") from error
    url = f"data:image/{subtype};base64,{base64.b64encode(image).decode()}"
    return Picture(url, width, height)


async def picture_from_url(url: str) -> Picture:
    """Nothing is ever fetched."""
    data, digest = await asyncio.to_thread(_data_and_digest, url)
    remembered = _remembered(digest)
    if not remembered:
        remembered.append(await read_picture("The picture", data))
    return remembered[0]


def _data_and_digest(url: str) -> tuple[bytes, bytes]:
    header = re.match(r"data:[^,]*;base64,", url, re.IGNORECASE)
    if not header:
        raise RefusalError(
            "A picture's URL is never fetched. Send its bytes, as data:image/png;base64,…"
        )
    try:
        data = base64.b64decode(unquote(url[header.end() :]) + "==")  # some leave the padding out
    except ValueError as error:
        raise RefusalError("The picture's data is not valid base64.") from error
    return data, hashlib.sha256(data).digest()


@lru_cache(REMEMBERED)
def _remembered(_digest: bytes) -> list[Picture]:
    """A client sends all of a chat's pictures with each message. This keeps none of the files."""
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
    start = data[:2000]
    return next((name for name, sign in signatures.items() if re.match(sign, start, re.S)), None)
