"""A program: a PDF on stdin; a line of remark, and then its text, on stdout.

It fails with the reason as its only line, or with none if the file is damaged.
"""

import io
import re
import sys

from pypdf import PdfReader

from splitsecond.errors import PlainError

# Typeset text joins these letters, and a tokenizer would spell each out byte by byte.
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def extract(data: bytes, max_characters: int) -> tuple[str, str]:
    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise PlainError("is locked with a password. Save a copy without one")
    texts: list[str] = []
    size = 0
    for page in reader.pages:
        texts.append(re.sub(r"[\x00\ud800-\udfff]", "", page.extract_text()).strip())
        if (size := size + len(texts[-1])) > max_characters:
            break
    if not any(texts):
        raise PlainError("has no text in it: it may be a scan. Run it through OCR first")
    remark = f"{len(texts)} page{'s' * (len(texts) > 1)}"
    if blank := texts.count(""):
        remark += f", {blank} without text"
    return remark, "\n\n".join(filter(None, texts)).translate(_LIGATURES)


def main() -> None:
    try:
        remark, text = extract(sys.stdin.buffer.read(), int(sys.argv[1]))
    except PlainError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(1)
    sys.stdout.buffer.write(f"{remark}\n{text}".encode())


if __name__ == "__main__":
    main()
