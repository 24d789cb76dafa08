"""The Markdown parser. It turns CommonMark, with tables, line breaks and maths, into blocks.

No character that a model wrote may disappear or change its meaning. Where a mark is in doubt, it
is shown as written.
"""

from collections.abc import Iterator, Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from splitsecond.web.markdown import block_rules, code, fences, inline_rules, maths, tables
from splitsecond.web.markdown.block import Block
from splitsecond.web.markdown.direction import direction_of

LISTS = ("bullet_list_open", "ordered_list_open")


def _adapt_to_page(state: StateCore) -> None:
    for index, block in enumerate(state.tokens):
        # The content security policy forbids the inline styles that align table cells.
        if style := block.attrs.pop("style", None):
            block.attrs["class"] = str(style).replace("text-align:", "align-")
        if block.type == "table_open":
            block.attrs["tabindex"] = 0  # A table may scroll, so the keyboard must reach it.
        if block.type == "bullet_list_open" and block.markup == "+":
            block.attrs["class"] = "plus"  # The sign may be part of a sum or a diff.
        if block.type == "ordered_list_open" and block.markup == ")":
            block.attrs["class"] = "brackets"
        if block.type == "list_item_open":
            block.attrs["dir"] = "auto"
            if block.info:  # The browser would otherwise count 1, 2, 3 whatever was written.
                block.attrs["value"] = block.info
        if block.type == "paragraph_open":
            # Every list is drawn tight. Otherwise a blank line would restyle the items above it.
            starts_item = state.tokens[index - 1].type == "list_item_open"
            block.hidden = state.tokens[index + 2].hidden = starts_item
        if direction := direction_of(block):
            opening = state.tokens[index - 1]
            holder = state.tokens[index - 2] if opening.hidden else opening
            holder.attrs["dir"] = direction
        for inline in block.children or []:
            if inline.type == "link_open":
                inline.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
            if inline.type == "code_inline":
                inline.attrs["dir"] = "ltr"


def _render_link_end(_renderer: object, tokens: Sequence[Token], index: int, *_rest: object) -> str:
    """End a link. One without any text shows its address."""
    before = tokens[index - 1]
    return escape(str(before.attrs.get("href", ""))) + "</a>"


def _render_code(_renderer: object, tokens: Sequence[Token], index: int, *_rest: object) -> str:
    return code.block_of(tokens[index]).html()


# Images are off: a model could make the browser fetch any URL, with the chat in its query.
# References are off, as they hide footnotes and lists of sources. Entities stay text, as tags do.
PARSER = MarkdownIt("js-default", {"maxNesting": block_rules.MAX_NESTING + 3})
PARSER.disable(["image", "reference", "entity"])
for rules in (maths, inline_rules, block_rules, fences, tables):
    PARSER.use(rules.plugin)
PARSER.core.ruler.push("adapt_to_page", _adapt_to_page)
PARSER.core.ruler.push("allot_highlighting", lambda state: code.allot_highlighting(state.tokens))
PARSER.add_render_rule("link_close", _render_link_end)
PARSER.add_render_rule("fence", _render_code)
PARSER.add_render_rule("code_block", _render_code)


def html_of(tokens: Sequence[Token]) -> str:
    html: str = PARSER.renderer.render(tokens, PARSER.options, {})
    return html.strip()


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
    """Render one element. Its parts are list items, table rows or lines of code."""
    kind = tokens[0].type
    if kind in ("fence", "code_block"):
        return code.block_of(tokens[0])
    if kind not in (*LISTS, "table_open"):
        return Block(html_of(tokens))
    parts = [html_of(part) for part in parts_of(tokens)]
    if kind in LISTS:
        return Block(html_of(tokens[:1]), parts, html_of(tokens[-1:]))
    head = next(elements(tokens[1:-1]))
    return Block(html_of([tokens[0], *head]) + "<tbody>", parts, "</tbody></table>")
