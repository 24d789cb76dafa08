"""A shortcut for a long block that cannot be cut, such as a quotation or one item of a list.

Only the lines that open its elements are parsed, with its last few. That is taken for the whole
if it gives HTML that ends the same, and for as long as it changes nowhere but in that end.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise, takewhile

from splitsecond.web.markdown.block import before_closing_tags
from splitsecond.web.markdown.code import awaits_highlighting
from splitsecond.web.markdown.draft import Begun, Draft, draft_of, line_starts

END_CHARACTERS = 100
MOST_CHARACTERS = 500  # then it is abridged again
LEAST_AGREEMENT = 20  # characters of HTML

_MARKERS = re.compile(r"(?:[ \t>]|(?:[-+*]|#{1,6}|\d{1,9}[.)])[ \t]){0,40}")
_REST_OF_TAG = re.compile(r"[^<>]*>")


@dataclass
class Abridged:
    text: str
    begun: Begun | None
    shape: object
    own_start: str  # of the HTML that `text` gives
    true_start: str  # which is shown in its place
    is_code_plain: bool  # as the end of the whole block's code is

    def extend(self, text: str) -> str | None:
        """The end of the block with this text added, or `None` if that takes all of the block."""
        self.text += text
        draft = draft_of(self.text, self.begun, is_code_plain=self.is_code_plain)
        if _shape(draft) != self.shape or not draft.blocks[0].end.startswith(self.own_start):
            return None
        html = self.true_start + draft.blocks[0].end.removeprefix(self.own_start)
        if len(self.text) > MOST_CHARACTERS and (again := abridged(draft, self.begun, html)):
            vars(self).update(vars(again))
        return html


def abridged(draft: Draft, begun: Begun | None, html: str) -> Abridged | None:
    """`draft` has one block, and `html` is the end of that as it is shown."""
    is_code_plain = awaits_highlighting(html)
    short = draft_of(_shortened(draft), begun, is_code_plain=is_code_plain)
    if [tokens[0].type for tokens in short.parsed] != [draft.parsed[0][0].type]:
        return None
    own = short.blocks[0].end
    shared = _shared_end(own, html)
    if own != html and len(before_closing_tags(shared)) < LEAST_AGREEMENT:
        return None
    starts = own.removesuffix(shared), html.removesuffix(shared)
    return Abridged(short.text, begun, _shape(short), *starts, is_code_plain)


def _shared_end(one: str, other: str) -> str:
    """It does not start inside a tag."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    shared = one[len(one) - sum(takewhile(bool, (a == b for a, b in pairs))) :]
    return shared[inside.end() :] if (inside := _REST_OF_TAG.match(shared)) else shared


def _shape(draft: Draft) -> object:
    return [tokens[0].type for tokens in draft.parsed], [len(b.parts) for b in draft.blocks]


def _shortened(draft: Draft) -> str:
    text = draft.text.rstrip()
    space, starts = draft.text[len(text) :], line_starts(text)
    lines = [text[start:end] for start, end in pairwise([*starts, len(text)])]
    first = bisect_right(starts, max(0, len(text) - END_CHARACTERS)) - 1
    first = min(first, max(0, len(draft.starts) - 2))  # the last line may not be parsed yet
    openings = (_cut_down(lines[n], "a\n") for n in _opening_lines(draft, lines, first))
    ends = (_cut_down(line, line[-END_CHARACTERS:]) for line in lines[first:])
    return "".join([*openings, *ends, _cut_down(space, space[-END_CHARACTERS:])])


def _opening_lines(draft: Draft, lines: list[str], line: int) -> list[int]:
    """Of the elements that hold this line, with the blank lines that keep them apart."""
    numbers = {line}
    for token in draft.parsed[0]:
        if token.map and token.map[0] <= line < token.map[1] and token.type != "blockquote_open":
            numbers.add(token.map[0])
            if token.type == "table_open":
                numbers.add(token.map[0] + 1)  # its row of dashes
    blanks = {n - 1 for n in numbers if n and not lines[n - 1].strip("> \t\n")}
    return sorted(n for n in numbers | blanks if n < line)


def _cut_down(line: str, end: str) -> str:
    """A long one keeps only the markers that start it."""
    markers = _MARKERS.match(line)
    return markers[0] + end if markers and len(line) > 2 * END_CHARACTERS else line
