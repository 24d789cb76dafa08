"""Finding the end of reasoning whose opening tag was in a remote server's prompt.

An answer may also mention the closing tag, so the tag counts only where it stands between two
texts. In doubt it stays as written.
"""

import re

from splitsecond.timeline.reasoning import CLOSING, OPENING

MAX_MENTIONS = 50  # Each mention makes the finder read all the text before it again.

# Code that is still open runs to the end, and so takes in the tag.
_CODE = re.compile(
    r"""^[ \t>*+\d.-]* (?P<fence> `{3,}(?=[^`\n]*$) | ~{3,} )
        .*? (?: ^[ \t>]* (?P=fence) [`~]* [ \t\r]* $ | \Z )
    | (?P<span> `+ ) .*? (?: (?<!`) (?P=span) (?!`) | $ )""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_COLONS = (":", "\N{FULLWIDTH COLON}")
# Chinese, for one, has no space before a mention, so its letters do not show the end of a text.
_TEXT_END = re.compile(r"(?:[A-Za-z\d)}$\u00c0-\u06ff]|[.!?。\uff01\uff1f][\"”*]*)\Z")
_SENTENCE_END = re.compile(r"\w\w[.!?]\Z")
_LINE_START = re.compile(r"\n {0,3}\Z")
_SENTENCE_START = re.compile(r"[ \t]*(?:[\r\nA-Z]|\Z)")
_PUNCTUATION = re.compile(r"[ \t]*[.,;:!?)\]\"'”。、\uff0c]")


class ClosingFinder:
    def __init__(self) -> None:
        self._read: list[str] = []
        self._unread = ""
        self._mentions = 0

    def add(self, text: str, *, is_before_call: bool) -> tuple[str, str] | None:
        """Return the texts before and after the tag, once an answer or a tool call follows it."""
        self._unread += text
        while CLOSING in self._unread and self._mentions < MAX_MENTIONS:
            before, _, after = self._unread.partition(CLOSING)
            if not (after.strip() or is_before_call):
                return None
            reasoning = "".join([*self._read, before])
            if _is_between_texts(reasoning, after) and _is_unpaired_in_prose(reasoning):
                return reasoning, after
            self._read.append(before + CLOSING)
            self._unread = after
            self._mentions += 1
        # The last characters may be the start of a tag.
        self._read.append(self._unread[: -len(CLOSING)])
        self._unread = self._unread[-len(CLOSING) :]
        return None


def _is_between_texts(before: str, after: str) -> bool:
    """Return whether a tag is outside a sentence. Models put it on a new line, or unspaced."""
    words = before.rstrip()
    space = before[len(words) :]
    starts_sentence = bool(_SENTENCE_START.match(after))
    if _PUNCTUATION.match(after) or words.endswith(_COLONS):
        return False
    if not words:
        return starts_sentence
    if not space:
        return bool(_TEXT_END.search(words)) or (words[-1].isalpha() and after.startswith("\n"))
    if _LINE_START.search(space):
        return starts_sentence or not after[0].isspace()
    return starts_sentence and "\n" not in space and bool(_SENTENCE_END.search(words))


def _is_unpaired_in_prose(before: str) -> bool:
    """Return whether a tag after this text is outside code, and has no opening tag to close."""
    prose = _CODE.sub(" ", before + CLOSING)
    return prose.endswith(CLOSING) and OPENING not in prose.split(CLOSING)[-2]
