"""The characters that PDFium finds on a page, and where each is drawn."""

import ctypes
import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

UNREADABLE = "\ufffd"
FIRST_CJK = 0x3000
MAX_SLOPE = 0.2  # Text at a greater angle, in radians, is sideways.
MAX_GLYPH_HEIGHT_EM = 4
DIRECTION_SAMPLES = 100

# PDFium gives U+0002 for a hyphen at the end of a line.
_CONTROLS = {2: "-", 9: " ", 10: "\n", 13: "\n", 0xA0: " "}

Style = tuple[int, float]  # This is a font and its size.


@dataclass(slots=True)
class TextRun:
    """One text-drawing operation."""

    source: Any
    baseline: float
    size: float
    font: int
    is_sideways: bool
    follows_space: bool = False
    depth: int = 0

    @property
    def style(self) -> Style:
        return self.font, self.size


@dataclass(slots=True)
class Glyph:
    text: str
    left: float
    right: float
    x: float
    run: TextRun
    is_generated: bool  # PDFium adds a space or a line break where it sees a gap.


def turn_upright(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    """Turn the page to suit most of its text. Return the map from its coordinates to a `Box`'s."""
    page.set_rotation(0)
    characters = page.get_textpage()
    count = characters.count_chars()
    turns: Counter[int] = Counter()
    for index in range(0, count, count // DIRECTION_SAMPLES + 1):
        if not raw.FPDFText_IsGenerated(characters, index):
            turns[_quarter_turns(characters, index)] += 1
    rotation = 90 * max(turns, key=turns.__getitem__, default=0)
    page.set_rotation(rotation)
    return pdfium.PdfMatrix().rotate(rotation).scale(1, -1)


def _quarter_turns(characters: pdfium.PdfTextPage, index: int) -> int:
    matrix, box, following = raw.FS_MATRIX(), raw.FS_RECTF(), raw.FS_RECTF()
    raw.FPDFText_GetMatrix(characters, index, matrix)
    raw.FPDFText_GetLooseCharBox(characters, index, box)
    raw.FPDFText_GetLooseCharBox(characters, index + 1, following)
    is_cjk = raw.FPDFText_GetUnicode(characters, index) >= FIRST_CJK
    if is_cjk and following.top < box.top and abs(following.right - box.right) < 1:
        return 3  # The line is vertical.
    return round(math.degrees(math.atan2(matrix.b, matrix.a)) / 90) % 4


def _texts(characters: Any) -> list[str]:
    indices = range(raw.FPDFText_CountChars(characters))
    codes = [raw.FPDFText_GetUnicode(characters, index) for index in indices]
    texts = [chr(c) if 32 <= c < 0x110000 else UNREADABLE for c in codes]
    unmapped = [index for index in indices if raw.FPDFText_HasUnicodeMapError(characters, index)]
    # For these PDFium gives the font's own code. That is ASCII in old TeX files, or else noise.
    if sum(texts[index].islower() for index in unmapped) <= len(unmapped) / 2:
        for index in unmapped:
            codes[index], texts[index] = 0, UNREADABLE
    return list(map(_CONTROLS.get, codes, texts))


def read_glyphs(characters: Any, upright: pdfium.PdfMatrix) -> Iterator[Glyph]:
    x, y, box, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF(), raw.FS_MATRIX()
    a, b, c, d, _, _ = upright.get()
    run, run_address = TextRun(None, 0, 1, 0, False), b""
    for index, text in enumerate(_texts(characters)):
        raw.FPDFText_GetCharOrigin(characters, index, x, y)
        raw.FPDFText_GetLooseCharBox(characters, index, box)
        is_generated = text in " \n" and box.left == box.right
        source = raw.FPDFText_GetTextObject(characters, index)
        if not is_generated and bytes(source) != run_address:
            run_address = bytes(source)
            raw.FPDFText_GetMatrix(characters, index, matrix)
            size = abs(raw.FPDFText_GetFontSize(characters, index)) * math.hypot(matrix.c, matrix.d)
            height = abs(b * (box.right - box.left) + d * (box.top - box.bottom))
            slope = math.atan2(b * matrix.a + d * matrix.b, a * matrix.a + c * matrix.b)
            # A Type 3 font's size may be in any unit.
            size = max(size if size > height / MAX_GLYPH_HEIGHT_EM else height, 0.1)
            is_sideways = abs(slope) > MAX_SLOPE and ord(text) < FIRST_CJK
            font = hash(bytes(raw.FPDFTextObj_GetFont(source)))
            run = TextRun(source, b * x.value + d * y.value, size, font, is_sideways)
        one, other = a * box.left + c * box.top, a * box.right + c * box.bottom
        left, right = (one, other) if one < other else (other, one)
        yield Glyph(text, left, right, a * x.value + c * y.value, run, is_generated)


def is_combining(text: str) -> bool:
    return text >= "\u0300" and unicodedata.category(text[0]) == "Mn"
