"""A plugin that renders TeX as MathML. TeX that cannot be converted stays as it was written."""

import re
from collections.abc import Sequence
from html import escape, unescape
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MAX_TEX_CHARACTERS = 4_000

# A single dollar follows Pandoc's rule, which leaves "$5 and $10" alone.
_INLINE = re.compile(
    r"\$\$(?P<display>[^$`]+)\$\$"
    r"|\\\[(?P<bracketed>(?:(?!\\\[)[^`])+?)\\\]"
    r"|\\\((?P<parenthesised>(?:(?!\\\()[^`])+?)\\\)"
    r"|(?<![0-9A-Za-z$])\$(?P<dollars>(?!\s)(?:\\.|[^\\$`\n])+(?<!\s))\$(?![0-9A-Za-z$])"
)
_CLOSERS = {"$$": "$$", r"\[": r"\]"}
# TeX commands can also set href, style, class and colours, which are not allowed through.
_ATTRIBUTES = frozenset(
    {"accent", "columnalign", "display", "displaystyle", "fence", "form", "largeop"}
    | {"linethickness", "lspace", "mathvariant", "maxsize", "minsize", "movablelimits"}
    | {"notation", "rspace", "scriptlevel", "separator", "stretchy"}
)
_SPACE_WIDTH = re.compile(r"-?\d?\.?\d*em")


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
    tex = token.content.strip()
    html = _mathml(tex, token.info) if 0 < len(tex) <= MAX_TEX_CHARACTERS else None
    html = html or f'<code class="tex">{escape(token.markup)}</code>'
    return f'<span class="formula" tabindex="0">{html}</span>' if token.info == "block" else html


def _mathml(tex: str, display: str) -> str | None:
    # The converter lines up the columns of align*, but not those of aligned.
    known = re.sub(r"(?<=\\begin\{)aligned\}|(?<=\\end\{)aligned\}", "align*}", tex)
    try:
        return _serialise(convert_to_element(known, display=display))
    except Exception:  # The converter's errors have no common base, and include built-in ones.
        return None


def _serialise(element: Element) -> str:
    """Serialise MathML safely. The converter's serialiser lets the HTML in a \\text{} through."""
    attributes = "".join(
        f' {name}="{escape(value)}"'
        for name, value in element.items()
        if name in _ATTRIBUTES or (name == "width" and _SPACE_WIDTH.fullmatch(value))
    )
    text = unescape(element.text or "")
    tag = element.tag
    # The converter takes "±" and functions such as "sin" for identifiers, which get no spacing.
    if tag == "mi" and text == "±":
        tag = "mo"
    elif tag == "mi" and len(text) > 1 and not attributes:
        tag = "mo"
        attributes = ' lspace="0.17em" rspace="0.17em"'
    return f"<{tag}{attributes}>{escape(text)}{''.join(map(_serialise, element))}</{tag}>"
