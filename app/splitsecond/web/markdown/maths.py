"""A plugin that renders TeX as MathML. TeX that cannot be converted stays as it was written."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from splitsecond.web.markdown.formula import MAX_TEX_CHARACTERS, formula_html

# A single dollar follows Pandoc's rule, which leaves "$5 and $10" alone.
_INLINE = re.compile(
    r"\$\$(?P<display>[^$`]+)\$\$"
    r"|\\\[(?P<bracketed>(?:(?!\\\[)[^`])+?)\\\]"
    r"|\\\((?P<parenthesised>(?:(?!\\\()[^`])+?)\\\)"
    r"|(?<![0-9A-Za-z$])\$(?P<dollars>(?!\s)(?:\\.|[^\\$`\n])+(?<!\s))\$(?![0-9A-Za-z$])"
)
_CLOSERS = {"$$": "$$", r"\[": r"\]"}


def plugin(parser: MarkdownIt) -> None:
    parser.inline.ruler.before("escape", "maths", _inline)
    interrupts = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.before("table", "maths", _block, {"alt": interrupts})
    parser.add_render_rule("maths", _render)


def _inline(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    found = _INLINE.match(state.src, state.pos, min(state.posMax, state.pos + MAX_TEX_CHARACTERS))
    if not found or not found.lastgroup:
        return False
    if not silent:
        token = state.push("maths", "", 0)
        token.content = found[found.lastgroup]
        token.markup = found[0]
        token.info = "block" if found.lastgroup in ("display", "bracketed") else "inline"
    state.pos = found.end()
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a formula whose opener has its own line, before it can become a list or a heading."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()

    closer = _CLOSERS.get(line(start))
    if not closer or state.is_code_block(start):
        return False
    if silent:
        return True
    lines = [line(start)]
    for number in range(start + 1, end):
        if not line(number):
            break
        lines.append(line(number))
        if lines[-1].endswith(closer):
            break
    state.line = start + len(lines)
    token = state.push("maths", "", 0)
    token.info = "block"
    token.map = [start, state.line]
    token.markup = "\n".join(lines)
    if len(lines) > 1 and lines[-1].endswith(closer):
        token.content = "\n".join(lines[1:]).removesuffix(closer)
    return True


def _render(_renderer: object, tokens: Sequence[Token], index: int, *_rest: object) -> str:
    token = tokens[index]
    return formula_html(token.content.strip(), token.markup, token.info == "block")
