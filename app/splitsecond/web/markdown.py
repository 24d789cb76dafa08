"""A reply's Markdown as HTML blocks, whole or while it grows. HTML in the text stays text."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup

from splitsecond.web import unfinished


def _adapt_to_page(state: StateCore) -> None:
    for block in state.tokens:
        # The content security policy forbids the inline styles that align table cells.
        if style := block.attrs.pop("style", None):
            block.attrs["class"] = str(style).replace("text-align:", "align-")
        for inline in block.children or []:
            if inline.type == "link_open":
                inline.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}


# No images: a model could make the browser fetch any address, with the chat in its query.
_PARSER = MarkdownIt("js-default", {"breaks": True}).disable("image")
_PARSER.core.ruler.push("adapt_to_page", _adapt_to_page)


@dataclass(frozen=True)
class _Block:
    first_line: int
    html: Markup


def render(text: str) -> list[Markup]:
    return [block.html for block in _blocks(_PARSER.parse(text))]


class MarkdownStream:
    """Blocks that can no longer change are rendered once. Only the rest is parsed again."""

    def __init__(self) -> None:
        self.settled: list[Markup] = []
        self._rest = ""

    def extend(self, text: str) -> list[Markup]:
        """Add text, and give the blocks that are still open, which follow the settled ones."""
        self._rest += text
        shown = unfinished.without_undecided_line(self._rest)
        tokens = _PARSER.parse(shown)
        if (completed := unfinished.completed(shown, tokens)) != shown:
            tokens = _PARSER.parse(completed)
        blocks = _blocks(tokens)

        # Until two of its lines are whole, a block may still turn out to continue the one before.
        line_starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", shown))]
        count = sum(block.first_line + 2 < len(line_starts) for block in blocks[1:])
        if count:
            self.settled += [block.html for block in blocks[:count]]
            self._rest = self._rest[line_starts[blocks[count].first_line] :]
        return [block.html for block in blocks[count:]]


def _blocks(tokens: list[Token]) -> list[_Block]:
    blocks, start = [], 0
    for index, token in enumerate(tokens):
        if token.level == 0 and token.nesting <= 0:
            html = _PARSER.renderer.render(tokens[start : index + 1], _PARSER.options, {})
            blocks.append(_Block((tokens[start].map or [0])[0], Markup(html)))
            start = index + 1
    return blocks
