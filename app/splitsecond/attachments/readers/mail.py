"""The reader of e-mail."""

import base64
import codecs
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from email import errors, message_from_bytes, policy
from email.message import MIMEPart
from typing import cast

from splitsecond.attachments.contents import Contents, all_counted
from splitsecond.attachments.readers.html import html_as_markdown
from splitsecond.attachments.text import WESTERN, read_text
from splitsecond.errors import PlainError

_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
# Mail programs write these labels for Windows' larger character sets.
_SUPERSETS = {
    "iso-8859-1": "cp1252",
    "iso-8859-8-i": "cp1255",
    "windows-874": "cp874",
    "gb2312": "gb18030",
    "shift_jis": "cp932",
    "iso-2022-jp": "iso2022_jp_ext",
    "euc-kr": "cp949",
    "ks_c_5601-1987": "cp949",
}


def read(data: bytes, max_characters: int) -> Contents:
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    message = message_from_bytes(data, policy=policy.default)
    if not any(name in message for name in (*_HEADERS, "MIME-Version")):
        raise PlainError("has no e-mail headers. If it is text, give it a name that ends in .txt")
    reader = _MailReader()
    text = re.sub(r"\r\n?", "\n", "\n\n".join(filter(None, reader.message(message))))
    reader.left_out["damaged character"] = text.count("\ufffd")
    end = ["its end, which is missing"] if reader.is_cut_short else []
    return Contents(text, left_out=(*reader.files, *all_counted(reader.left_out), *end))


class _MailReader:
    def __init__(self) -> None:
        self.is_cut_short = False
        self.files: list[str] = []
        self.left_out = Counter[str]()
        self._shown_ids: set[str] = set()  # These name the pictures that the HTML has counted.

    def message(self, message: MIMEPart) -> Iterator[str]:
        # Each is decoded as free text, since parsing would rewrite addresses and dates.
        yield "\n".join(
            f"{name}: {policy.default.header_fetch_parse('Subject', value).strip()}"
            for name in _HEADERS
            for key, value in message.raw_items()
            if key.lower() == name.lower()
        )
        yield from self._part(message)

    def _part(self, part: MIMEPart) -> Iterator[str]:
        kind = part.get_content_type()
        if encoding := part["Content-Transfer-Encoding"]:  # A space after it would stop decoding.
            part.replace_header("Content-Transfer-Encoding", encoding.cte)
        is_file = part.is_attachment() or part.get_filename()
        if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
            raise PlainError("is encrypted or sealed. Copy its text from your mail program")
        if part.get_content_maintype() == "multipart" and not part.is_multipart():
            raise PlainError("is damaged: its parts cannot be told apart. Save it again")
        if any(isinstance(defect, errors.CloseBoundaryNotFoundDefect) for defect in part.defects):
            self.is_cut_short = True
        if part.is_multipart():
            children = cast(list[MIMEPart], part.get_payload())
            if kind == "message/delivery-status":
                yield from (child.as_string().strip() for child in children)
            elif part.get_content_maintype() == "message":
                yield "[Forwarded message]"
                yield from self.message(_forwarded(part, children[0]))
            else:
                for child in _shown(children) if kind == "multipart/alternative" else children:
                    yield from self._part(child)
        elif kind == "text/html" and not is_file:
            html = _text(part)
            self._shown_ids.update(re.findall(r"cid:([^\"'\s>]+)", html))
            yield html_as_markdown(html, self.left_out)
        elif kind == "text/plain" and not is_file:
            yield _text(part).strip()
        elif part.get("Content-ID", "").strip("<>") not in self._shown_ids:
            name = part.get_filename() or f"of type {kind}"
            self.files.append(f"the attached file {name}")
            yield f"[Attached file {name}]"


def _forwarded(part: MIMEPart, message: MIMEPart) -> MIMEPart:
    """The standard forbids encoding a forwarded message, but some programs do it."""
    if part["Content-Transfer-Encoding"] != "base64":
        return message
    return message_from_bytes(base64.b64decode(str(message.get_payload())), policy=policy.default)


def _shown(alternatives: list[MIMEPart]) -> list[MIMEPart]:
    """Keep the last body, as a mail program does: the plain one may only point to the HTML."""
    bodies = [part for part in alternatives if part.get_body(("html", "plain")) is not None]
    return [part for part in alternatives if part not in bodies[:-1]]


def _text(part: MIMEPart) -> str:
    text = _decoded(cast(bytes, part.get_payload(decode=True)), part.get_content_charset())
    if part.get_param("format") == "flowed":  # A space at a line's end marks a soft break.
        joint = "" if part.get_param("delsp") == "yes" else " "
        return re.sub(r"(?m)(?<!^--) \r?\n(?![>\r\n])", joint, text)
    return text


def _decoded(data: bytes, charset: str | None) -> str:
    """Decode by the part's label. A part with no usable label is read as a text file is."""
    if charset and charset != "us-ascii":
        with suppress(LookupError):
            return data.decode(_SUPERSETS.get(charset, charset), "replace")
    return read_text(data, WESTERN).text
