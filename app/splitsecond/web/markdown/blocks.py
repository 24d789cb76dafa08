"""Parsed Markdown becomes blocks here. Their parts are list items, table rows or lines of code."""

from collections.abc import Iterator, Sequence

from markdown_it.token import Token

from splitsecond.web.markdown import code
from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.parser import PARSER, html_of

LISTS = ("bullet_list_open", "ordered_list_open")


def render(text: str) -> list[Block]:
    return [block_of(tokens) for tokens in elements(PARSER.parse(text))]


def elements(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Yield the tokens of each outermost element."""
    start = 0
    for index, token in enumerate(tokens):
        if token.level == tokens[0].level and token.nesting <= 0:
            yield tokens[start : index + 1]
            start = index + 1


def parts_of(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    """Return a list's items, or the rows of a table's body."""
    if tokens[0].type in LISTS:
        return list(elements(tokens[1:-1]))
    _head, *body = elements(tokens[1:-1])
    return list(elements(body[0][1:-1])) if body else []


def block_of(tokens: Sequence[Token]) -> Block:
    kind = tokens[0].type
    if kind in ("fence", "code_block"):
        return code.block_of(tokens[0])
    if kind not in (*LISTS, "table_open"):
        return Block(html_of(tokens))
    parts = [html_of(part[1:-1]) for part in parts_of(tokens)]
    if kind in LISTS:
        return Block(html_of(tokens[:1]), "li", parts, html_of(tokens[-1:]))
    head = next(elements(tokens[1:-1]))
    return Block(html_of([tokens[0], *head]) + "<tbody>", "tr", parts, "</tbody></table>")
