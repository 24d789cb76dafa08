"""The reader of e-mail."""

import base64
import codecs
import encodings
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from email import errors, message_from_bytes, policy
from email.message import MIMEPart
from typing import cast

from splitsecond.attachments.contents import Contents, all_counted
from splitsecond.attachments.readers.html import has_words, html_as_markdown
from splitsecond.attachments.text import WESTERN, read_text
from splitsecond.errors import PlainError

_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
# Mail programs write these labels for Windows' larger character sets.
_SUPERSETS = {
    **dict.fromkeys(["iso-8859-1", "latin1"], "cp1252"),
    "iso-8859-9": "cp1254",
    "iso-8859-8-i": "cp1255",
    **dict.fromkeys(["windows-874", "tis-620"], "cp874"),
    **dict.fromkeys(["gb2312", "gbk", "x-gbk"], "gb18030"),
    "big5": "cp950",
    **dict.fromkeys(["shift_jis", "shift-jis", "x-sjis", "windows-31j"], "cp932"),
    "iso-2022-jp": "iso2022_jp_ext",
    **dict.fromkeys(["euc-kr", "ks_c_5601-1987"], "cp949"),
}
_LABEL_IN_HEADER = r"(?<==\?|\*=)[\w-]+(?=[?'])"  # It starts an encoded word or a file's name.


class _Policy(policy.EmailPolicy):
    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        if name.lower() == "content-transfer-encoding":  # A space after it would stop decoding.
            return name, self.header_fetch_parse(name, value).cte
        return name, re.sub(_LABEL_IN_HEADER, lambda label: _superset(label[0]), value)


_POLICY = cast("policy.EmailPolicy[MIMEPart]", _Policy())


def read(data: bytes, max_characters: int, code_page: str = WESTERN) -> Contents:
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    message = message_from_bytes(data, policy=_POLICY)
    if not any(name in message for name in (*_HEADERS, "MIME-Version")):
        raise PlainError("has no e-mail headers. If it is text, give it a name that ends in .txt")
    reader = _MailReader(code_page)
    text = re.sub(r"\r\n?", "\n", "\n\n".join(filter(None, reader.message(message))))
    reader.left_out["damaged character"] = text.count("\ufffd")
    end = ["its end, which is missing"] if reader.is_cut_short else []
    left_out = (*reader.files, *all_counted(reader.left_out), *end)
    return replace(reader.in_code_page, text=text, left_out=left_out)


class _MailReader:
    def __init__(self, code_page: str) -> None:
        self.is_cut_short = False
        self.files: list[str] = []
        self.left_out = Counter[str]()
        self.in_code_page = Contents("")  # This is the last text for which one had to be assumed.
        self._code_page = code_page
        self._shown_ids: set[str] = set()  # These name the pictures that the HTML has counted.

    def message(self, message: MIMEPart) -> Iterator[str]:
        yield "\n".join(
            f"{name}: {self._header(value)}"
            for name in _HEADERS
            for key, value in message.raw_items()
            if key.lower() == name.lower()
        )
        yield from self._part(message)

    def _header(self, value: str) -> str:
        """Decode a header as free text, since parsing would rewrite addresses and dates."""
        text = self._decoded(value.encode(errors="surrogateescape"), "us-ascii")
        return str(policy.default.header_fetch_parse("Subject", text)).strip()

    def _part(self, part: MIMEPart) -> Iterator[str]:
        kind = part.get_content_type()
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
                shown = self._shown(children) if kind == "multipart/alternative" else children
                for child in shown:
                    yield from self._part(child)
        elif kind == "text/html" and not is_file:
            html = self._text(part)
            self._shown_ids.update(re.findall(r"cid:([^\"'\s>]+)", html))
            yield html_as_markdown(html, self.left_out)
        elif kind == "text/plain" and not is_file:
            yield self._text(part).strip()
        elif part.get("Content-ID", "").strip("<>") not in self._shown_ids:
            name = part.get_filename() or f"of type {kind}"
            self.files.append(f"the attached file {name}")
            yield f"[Attached file {name}]"

    def _shown(self, alternatives: list[MIMEPart]) -> list[MIMEPart]:
        """Keep the last body that has words, since the plain one may only point to the HTML."""
        bodies = list(filter(self._has_words, alternatives))
        return [part for part in alternatives if part not in bodies[:-1]]

    def _has_words(self, part: MIMEPart) -> bool:
        body = part.get_body(("html", "plain"))
        if body is None:
            return False
        text = self._text(body)
        return has_words(text) if body.get_content_subtype() == "html" else bool(text.strip())

    def _text(self, part: MIMEPart) -> str:
        data = cast(bytes, part.get_payload(decode=True))
        text = self._decoded(data, part.get_content_charset("us-ascii"))
        if part.get_param("format") == "flowed":  # A space at a line's end marks a soft break.
            joint = "" if part.get_param("delsp") == "yes" else " "
            return re.sub(r"(?m)(?<!^--) \r?\n(?![>\r\n])", joint, text)
        return text

    def _decoded(self, data: bytes, label: str) -> str:
        """Decode by the label. Bytes whose label names no code page are read as a text file is."""
        if label != "us-ascii" and encodings.search_function(_superset(label)):
            return data.decode(_superset(label), "replace")
        contents = read_text(data, self._code_page)
        if contents.code_page:
            self.in_code_page = contents
        return contents.text


def _forwarded(part: MIMEPart, message: MIMEPart) -> MIMEPart:
    """The standard forbids encoding a forwarded message, but some programs do it."""
    if part["Content-Transfer-Encoding"] != "base64":
        return message
    return message_from_bytes(base64.b64decode(str(message.get_payload())), policy=_POLICY)


def _superset(label: str) -> str:
    return _SUPERSETS.get(label.lower(), label)
