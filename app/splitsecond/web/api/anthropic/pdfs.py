"""The text of a PDF. It is cached, since clients resend the file with each message."""

import asyncio
import base64
import hashlib
from collections import OrderedDict

from splitsecond.attachments.reading import read_file
from splitsecond.errors import PlainError
from splitsecond.limits import MAX_MESSAGE_CHARACTERS

MAX_PDF_CHARACTERS = MAX_MESSAGE_CHARACTERS // 2
MAX_CACHED_BYTES = 32 * 2**20  # This is twice what the longest prompt can take.

_ENTRY_BYTES = 200  # A digest and its place in the dictionary take less than this.


class _TextCache:
    def __init__(self) -> None:
        self._texts: OrderedDict[bytes, str] = OrderedDict()
        self._bytes = 0

    def get(self, digest: bytes) -> str | None:
        if digest in self._texts:
            self._texts.move_to_end(digest)
        return self._texts.get(digest)

    def add(self, digest: bytes, text: str) -> None:
        if digest not in self._texts:  # Two requests may have read the file at once.
            self._texts[digest] = text
            self._bytes += _size(text)
        while self._bytes > MAX_CACHED_BYTES:
            self._bytes -= _size(self._texts.popitem(last=False)[1])

    def clear(self) -> None:
        self._texts.clear()
        self._bytes = 0


def _size(text: str) -> int:
    return len(text) * 4 + _ENTRY_BYTES  # No character takes more than 4 bytes.


_cache = _TextCache()
forget_pdfs = _cache.clear


async def pdf_text(encoded: str) -> str:
    """Raise `PlainError` if the file cannot be read. That is not cached, as it may not last."""
    data, digest = await asyncio.to_thread(_data_and_digest, encoded)
    if (text := _cache.get(digest)) is None:
        contents = await read_file("The document", data, MAX_PDF_CHARACTERS)
        gaps = f"\n[Left out: {', '.join(contents.left_out)}.]" if contents.left_out else ""
        text = contents.text + gaps
        _cache.add(digest, text)
    return text


def _data_and_digest(encoded: str) -> tuple[bytes, bytes]:
    try:
        data = base64.b64decode(encoded + "==")
    except ValueError as error:
        raise PlainError("The document's data is not valid base64.") from error
    return data, hashlib.sha256(data).digest()
