"""The reader of PDFs."""

import io
import re

from pypdf import PdfReader

from splitsecond.attachments.contents import Contents
from splitsecond.errors import PlainError

MAX_PAGES = 2000

# Typeset text joins these letters, and a tokenizer would spell each out byte by byte.
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def read(data: bytes, max_characters: int) -> Contents:
    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise PlainError("is locked with a password. Save a copy without one")
    # The declared count comes first: walking a hundred thousand pages would take seconds.
    if _declared_pages(reader) > MAX_PAGES or len(reader.pages) > MAX_PAGES:
        raise PlainError(f"has more than {MAX_PAGES:,} pages. Split it")
    texts: list[str] = []
    size = 0
    for page in reader.pages:
        texts.append(re.sub(r"[\x00\ud800-\udfff]", "", page.extract_text()).strip())
        size += len(texts[-1])
        if size > max_characters:
            break
    if not any(texts):
        raise PlainError("has no text in it: it may be a scan. Run it through OCR first")
    remark = "1 page" if len(texts) == 1 else f"{len(texts)} pages"
    if blank := texts.count(""):
        remark += f", {blank} without text"
    return Contents("\n\n".join(filter(None, texts)).translate(_LIGATURES), remark)


def _declared_pages(reader: PdfReader) -> int:
    match reader.root_object["/Pages"]:
        case {"/Count": int(count)}:
            return count
    return 0
