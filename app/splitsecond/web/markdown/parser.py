"""The Markdown parser. It turns CommonMark, with tables, line breaks and maths, into blocks."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from splitsecond.web.markdown import code, maths
from splitsecond.web.markdown.block import Block

LISTS = ("bullet_list_open", "ordered_list_open")

_PRODUCT = re.compile(r"(?<=[0-9A-Za-z)\]])\*(?=[0-9A-Za-z(])")
# Chinese and Japanese have no space after the punctuation that ends such a label.
_UNSPACED_BOLD = re.compile(r"\*\*([^*`\n]*[\u3001-\u301f\uff01-\uff65”])\*\*(?=\w)")
_CODE_OR_MATHS = re.compile(r"`[^`\n]+`|(?<![\w$])\$(?![\s$])[^$\n]+(?<!\s)\$(?![\w$])")
_HIDDEN_PIPE = "\0"  # The parser has already replaced any NUL in the text.


def _model_quirks(parser: MarkdownIt) -> None:
    """Depart from CommonMark where models mean something else, and text would be lost."""
    parser.inline.ruler.before("emphasis", "stars", _stars)
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})


def _stars(state: StateInline, silent: bool) -> bool:
    """Parse products, since 2*3*4 would read as 234, and bold labels that no space follows."""
    if state.src[state.pos] != "*":
        return False
    place = state.src, state.pos, state.posMax
    if not (found := _PRODUCT.match(*place) or _UNSPACED_BOLD.match(*place)):
        return False
    if not silent and found.re is _PRODUCT:
        state.push("text", "", 0).content = "*"
    elif not silent:
        state.push("strong_open", "strong", 1)
        state.push("text", "", 0).content = found[1]
        state.push("strong_close", "strong", -1)
    state.pos = found.end()
    return True


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a table, without letting a pipe in code or in a formula end its cell."""
    is_table = table(state, start, end, True)
    if silent or not is_table:
        return is_table
    source = state.src
    first_token = len(state.tokens)
    rows_start = state.eMarks[start + 1]
    table(state, start, end, False)
    rows = source[rows_start : state.eMarks[state.line - 1]]
    hidden = _CODE_OR_MATHS.sub(lambda span: re.sub(r"(?<!\\)\|", _HIDDEN_PIPE, span[0]), rows)
    if hidden == rows:
        return True
    del state.tokens[first_token:]
    state.src = source[:rows_start] + hidden + source[rows_start + len(rows) :]
    table(state, start, end, False)
    state.src = source
    for token in state.tokens[first_token:]:
        token.content = token.content.replace(_HIDDEN_PIPE, "|")
    return True


def _adapt_to_page(state: StateCore) -> None:
    for index, block in enumerate(state.tokens):
        # The content security policy forbids the inline styles that align table cells.
        if style := block.attrs.pop("style", None):
            block.attrs["class"] = str(style).replace("text-align:", "align-")
        if block.type == "table_open":
            block.attrs["tabindex"] = 0  # A table may scroll, so the keyboard must reach it.
        if block.type == "paragraph_open":
            # Every list is drawn tight. Otherwise a blank line would restyle the items above it.
            starts_item = state.tokens[index - 1].type == "list_item_open"
            block.hidden = state.tokens[index + 2].hidden = starts_item
        for inline in block.children or []:
            if inline.type == "link_open":
                inline.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}


def _render_code(_renderer: object, tokens: Sequence[Token], index: int, *_rest: object) -> str:
    return code.block_of(tokens[index]).html()


# Images are off: a model could make the browser fetch any URL, with the chat in its query.
PARSER = MarkdownIt("js-default", {"breaks": True}).disable("image")
PARSER.use(maths.plugin).use(_model_quirks)
PARSER.core.ruler.push("adapt_to_page", _adapt_to_page)
PARSER.core.ruler.push("allot_highlighting", lambda state: code.allot_highlighting(state.tokens))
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
    parts = [html_of(part[1:-1]) for part in parts_of(tokens)]
    if kind in LISTS:
        return Block(html_of(tokens[:1]), "li", parts, html_of(tokens[-1:]))
    head = next(elements(tokens[1:-1]))
    return Block(html_of([tokens[0], *head]) + "<tbody>", "tr", parts, "</tbody></table>")
