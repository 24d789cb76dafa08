"""A run of text, written so that it keeps the meaning that its font and style give it."""

import re
from collections import Counter
from string import ascii_letters, digits


def _font(positions: str, characters: str) -> dict[int, str]:
    return dict(zip(map(ord, positions), characters, strict=True))


_SAME_IN_SYMBOL = digits + "!#%&()+,-./:;<=>?[]_{|}"
_GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_MATHS = "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑"  # noqa: RUF001
# These fonts draw other signs in the places of Latin letters.
_SYMBOL_FONTS = {
    "symbol": _font(_SAME_IN_SYMBOL + ascii_letters, _SAME_IN_SYMBOL + _GREEK)
    | _font("\"$'*@\\^~\xf1\xf2", "∀∃∋*≅∴⊥~⟩∫")
    | dict(enumerate(_MATHS, 0xA1)),
    "wingdings": _font("(*JKLlnoq\x9f\xa7\xa8\xab\xd8", "☎✉☺😐☹●■☐☐•▪☐★➢")
    | _font("\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\xfb\xfc\xfd\xfe", "←→↑↓←→↑↓✗✓☒☑"),
    "wingdings 2": _font("OPQRST\xa3", "✗✓☒☑☒☒☐"),
    "wingdings 3": _font("pq", "▲▼"),
    "webdings": _font("ar", "✓✗"),
}
SYMBOL_CODES = "\uf020-\uf0ff"  # Office may add 0xF000 to a place in such a font.


def run_text(
    text: str, left_out: Counter[str], font: str = "", position: str = "", is_hidden: bool = False
) -> str:
    """Write a run as plain text. Raised or lowered text has a position such as "superscript"."""
    if not text.strip():
        return text
    if font.lower() in _SYMBOL_FONTS:
        places = f"[!-\x9f\xa1-\xff{SYMBOL_CODES}]"
        text = re.sub(places, lambda place: symbol(ord(place[0]), font, left_out), text)
    if position.startswith(("super", "sub")):
        tag = position[:3]
        text = f"<{tag}>{text}</{tag}>"
    return f"[Hidden: {text}]" if is_hidden else text


def symbol(code: int, font: str, left_out: Counter[str]) -> str:
    signs = {0x20: " "} | _SYMBOL_FONTS.get(font.lower(), {})
    if code % 256 not in signs:
        left_out["symbol"] += 1
    return signs.get(code % 256, "\ufffd")
