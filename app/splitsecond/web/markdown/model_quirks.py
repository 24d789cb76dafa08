"""Where models mean something other than what CommonMark says, and text would be lost by it."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_inline import StateInline

_PRODUCT = re.compile(r"(?<=[0-9A-Za-z)\]])\*(?=[0-9A-Za-z(])")
# Chinese and Japanese have no space after the punctuation that ends such a label.
_UNSPACED_BOLD = re.compile(r"\*\*([^*`\n]*[\u3001-\u301f\uff01-\uff65”])\*\*(?=\w)")
_CODE_OR_MATHS = re.compile(r"`[^`\n]+`|(?<![\w$])\$(?![\s$])[^$\n]+(?<!\s)\$(?![\w$])")
_HIDDEN_PIPE = "\0"  # the parser has replaced any that the text had


def plugin(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("emphasis", "stars", _stars)
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})


def _stars(state: StateInline, silent: bool) -> bool:
    """As emphasis, 2*3*4 would read as 234."""
    place = state.src, state.pos, state.posMax
    if state.src[state.pos] != "*":
        return False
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
    """A pipe in code or a formula would end its cell, and push the row's last one out."""
    if not (is_table := table(state, start, end, True)) or silent:
        return is_table
    source, first_token, rows_start = state.src, len(state.tokens), state.eMarks[start + 1]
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
