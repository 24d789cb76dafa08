"""A shortcut for most of a reply: text that only lengthens the last line needs no parsing."""

import math
import re
from dataclasses import dataclass
from html import escape

from splitsecond.web.markdown.block import before_closing_tags
from splitsecond.web.markdown.code import MAX_LINE
from splitsecond.web.markdown.open_tail import OpenTail

MAX_CHARACTERS = 120  # then the text is parsed, so that it is settled and cut in good time

# None of these is escaped in HTML, or can begin or end a mark once its line has a letter.
_PLAIN = r"(?:[^\W_]|[,.:?!'’\u3001\u3002\uff0c])"
_WORDS = re.compile(rf"(?: ?{_PLAIN})+")
_CODE = re.compile(r"[^\n\0`]+")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass
class PlainEnd:
    html: str
    closing: str
    pattern: re.Pattern[str]  # Text that matches this can be appended.
    room: float

    def extend(self, text: str) -> str | None:
        """The end of the last block with this text added, or `None` if that takes parsing."""
        self.room -= len(text)
        if self.room < 0 or not self.pattern.fullmatch(text):
            return None
        self.html += escape(text, quote=False)
        return self.html + self.closing


def plain_end(draft: OpenTail) -> PlainEnd | None:
    if draft.source != draft.text or not draft.parsed:
        return None
    line = draft.source[draft.starts[-1] :]
    end = draft.blocks[-1].end
    first = draft.parsed[-1][0]
    # A line this long, such as a JSON answer, is not highlighted.
    if first.type == "fence" and len(line) > MAX_LINE and first.content.endswith(line):
        return PlainEnd(end.removesuffix("\n"), "\n", _CODE, math.inf)
    ends_in_word = _WORDS.match(line[-1:]) and _LETTER.search(line)
    if not (ends_in_word and _ends_in_paragraph(draft)):
        return None
    html = before_closing_tags(end)
    return PlainEnd(html, end[len(html) :], _WORDS, MAX_CHARACTERS)


def _ends_in_paragraph(draft: OpenTail) -> bool:
    """One that starts with a bracket may yet turn out to define a link."""
    tokens = draft.parsed[-1]
    last = next((n for n in reversed(range(len(tokens))) if tokens[n].nesting >= 0), 0)
    opening, inline = tokens[last - 1], tokens[last]
    reaches_end = opening.map is not None and opening.map[1] == len(draft.starts)
    return opening.type == "paragraph_open" and reaches_end and not inline.content.startswith("[")
