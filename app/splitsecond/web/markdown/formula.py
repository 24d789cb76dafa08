"""The HTML of a formula. TeX that cannot be converted stays as it was written."""

import re
from html import escape, unescape
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

MAX_TEX_CHARACTERS = 4_000

# TeX commands can also set href, style, class and colours, which are not allowed through.
_ATTRIBUTES = frozenset(
    {"accent", "columnalign", "display", "displaystyle", "fence", "form", "largeop"}
    | {"linethickness", "lspace", "mathvariant", "maxsize", "minsize", "movablelimits"}
    | {"notation", "rspace", "scriptlevel", "separator", "stretchy"}
)
_SPACE_WIDTH = re.compile(r"-?\d?\.?\d*em")


def formula_html(tex: str, as_written: str, is_block: bool) -> str:
    display = "block" if is_block else "inline"
    html = _mathml(tex, display) if 0 < len(tex) <= MAX_TEX_CHARACTERS else None
    html = html or f'<code class="tex">{escape(as_written)}</code>'
    return f'<span class="formula" tabindex="0">{html}</span>' if is_block else html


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
