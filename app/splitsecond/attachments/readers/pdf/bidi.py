"""Reading order for a line whose glyphs are known only from left to right.

This undoes Unicode's bidirectional algorithm, which libraries run only forwards. Each glyph gets
a one-letter class, so that regular expressions can find the runs: L and R for letters, D for
digits, s for separators, h for signs, t for units such as %, the brackets, a space,
b for a space that ends a left-to-right run, and n.
"""

import re
import unicodedata

RTL_LETTER = re.compile(r"[\u05d0-\u05f4\u0620-\u064a\u066e-\u06d5\u06fa-\u08c9\ufb1d-\ufdfc]")
RTL_SPACE = "\u200f"  # This stands for a space that is known to have been set right to left.

_CLASSES = {"L": "L", "R": "R", "AL": "R", "EN": "D", "AN": "D", "CS": "s", "ES": "h", "ET": "t"}
_OPENING, _CLOSING = "([{«", ")]}»"
_MIRROR = dict(zip(_OPENING + _CLOSING, _CLOSING + _OPENING, strict=True))

_BRACKETED = r"\([^R()]*\)"
_NUMBER = r"t*D+(?:[sh]D+)*t*"
_LATIN = rf"(?:{_NUMBER})?L(?:(?:[^Rb()]|{_BRACKETED})*(?:L|Dt*|{_BRACKETED}))?"
_LTR_RUN = re.compile(rf"{_LATIN}|{_NUMBER}|.")
# After an Arabic letter, signs and units are not part of a number. "After" is to the right here.
_LTR_RUN_IN_ARABIC = re.compile(rf"{_LATIN}|{_NUMBER}(?!.*R)|D+(?:sD+)*|.")
_RTL_RUN = re.compile(r"(?:\([^L()]*R[^L()]*\) ?)?R(?:(?:[^L()]|\([^L()]*\))*R)?")


def is_mostly_rtl(text: str) -> bool:
    return 2 * len(RTL_LETTER.findall(text)) > sum(map(str.isalpha, text))


def reading_order(glyphs: list[str], is_rtl_page: bool) -> str:
    text = "".join(glyphs)
    if not RTL_LETTER.search(text):
        return text
    glyphs = _with_brackets_as_drawn(glyphs)
    classes = "".join(map(_class, glyphs))
    if _is_rtl_line(text, classes, is_rtl_page):
        return _from_the_right(glyphs, classes)
    for run in reversed(list(_RTL_RUN.finditer(classes))):
        span = slice(*run.span())
        glyphs[span] = [_from_the_right(glyphs[span], run[0])]
    return "".join(glyphs)


def _class(glyph: str) -> str:
    if glyph in _MIRROR:
        return "(" if glyph in _OPENING else ")"
    if glyph in (" ", RTL_SPACE):
        return " " if glyph == " " else "b"
    if RTL_LETTER.search(glyph):
        return "R"
    return _CLASSES.get(unicodedata.bidirectional(glyph[0]), "n")


def _is_rtl_line(text: str, classes: str, is_rtl_page: bool) -> bool:
    """Guess the paragraph's direction, which a PDF does not record."""
    letters = re.sub("[^LR]", "", classes)
    if letters.startswith("R") and letters.endswith("R"):
        return True
    # A full stop or a label's colon is on the side where the sentence or the label ends.
    if text[0] in ".!?؟:" or re.search(f" :{RTL_LETTER.pattern}", text):
        return True
    if re.search(f"[a-zA-Z]: {RTL_LETTER.pattern}", text):
        return False
    if letters.startswith("L") and text[-1] in ".!?" and classes[-2] != "D":
        return False
    return is_rtl_page or is_mostly_rtl(text)


def _from_the_right(glyphs: list[str], classes: str) -> str:
    is_arabic = any(unicodedata.bidirectional(glyph[0]) == "AL" for glyph in glyphs)
    runs = (_LTR_RUN_IN_ARABIC if is_arabic else _LTR_RUN).finditer(classes)
    texts = ["".join(glyphs[run.start() : run.end()]) for run in runs]
    return "".join(_MIRROR.get(text, text) for text in reversed(texts))


def _with_brackets_as_drawn(glyphs: list[str]) -> list[str]:
    """Turn each bracket to face the text that it touches.

    A file may name a mirrored bracket by its shape or by its meaning, and PDFium mirrors some.
    """
    drawn = list(glyphs)
    classes = "".join(map(_class, glyphs))
    depth = 0
    for bracket in re.finditer("[()]", classes):
        index = bracket.start()
        touches_left = bool(re.search(r"[LRD][^ b]*$", classes[:index]))
        touches_right = bool(re.match(r"[^ b]*[LRD]", classes[index + 1 :]))
        opens = depth == 0 if touches_left == touches_right else touches_right
        depth = depth + 1 if opens else max(0, depth - 1)
        if opens != (bracket[0] == "("):
            drawn[index] = _MIRROR[drawn[index]]
    return drawn
