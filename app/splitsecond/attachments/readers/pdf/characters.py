"""Joining the characters that PDFium finds into words and lines, in the order of drawing."""

import ctypes
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from splitsecond.attachments.readers.pdf.bidi import RTL_LETTER, RTL_SPACE
from splitsecond.attachments.readers.pdf.geometry import MIN_COLUMN_GAP_EM, Line, Word

UNREADABLE = "\ufffd"
FIRST_CJK = 0x3000
MIN_SPACE_EM = 0.15
MIN_SPACE_AFTER_MARK_EM = 0.24  # PDFium may give a letter only the width of its mark.
MAX_LETTER_GAP_EM = 1
MAX_JUMP_SHARE = 0.8  # A tight table of figures has more jumps than spaces.
MAX_BASELINE_DRIFT_EM = 0.3
MAX_SCRIPT_SHIFT_EM = 0.55
MAX_SCRIPT_GAP_EM = 0.5
MIN_SUPERSCRIPT_RISE = 1  # This is in points.
ASCENT_EM = 0.8
MAX_SLOPE = 0.2  # Text at a greater angle, in radians, is sideways.
MAX_GLYPH_HEIGHT_EM = 4
DIRECTION_SAMPLES = 100
MIN_SAME_PITCH_SHARE = 0.8
MIN_SAME_PITCH_WORDS = 3
MAX_ACTUAL_TEXT_BYTES = 1024

# PDFium gives U+0002 for a hyphen at the end of a line.
_CONTROLS = {2: "-", 9: " ", 10: "\n", 13: "\n", 0xA0: " "}
_PRESENTATION_FORM = re.compile(r"[\ufb00-\ufdff\ufe70-\ufefc]")
_BLANK = re.compile(r"_{3,}|\.{5,}")
_UNIT = re.compile(
    r"[KMGT]i?B|[kMG](Hz|bps|Wh?)|[kcm]m|[km]g|m[lL]|mAh|USD|EUR|GBP|ILS|NIS|SAR|AED"
)
# PDFium may spell these ligatures in either direction.
_LIGATURES = {"لا", "لأ", "لإ", "لآ", "الله", "لله", "ریال"}
_FRACTIONS = {unicodedata.normalize("NFKC", sign).replace("\u2044", "/"): sign for sign in "¼½¾⅓⅔"}

_Style = tuple[int, float]  # This is a font and its size.


@dataclass(slots=True)
class _Run:
    """One text-drawing operation."""

    source: Any
    baseline: float
    size: float
    font: int
    is_sideways: bool
    follows_space: bool = False
    depth: int = 0

    @property
    def style(self) -> _Style:
        return self.font, self.size


@dataclass(slots=True)
class _Glyph:
    text: str
    left: float
    right: float
    x: float
    run: _Run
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


def read_lines(page: pdfium.PdfPage, upright: pdfium.PdfMatrix) -> list[Line]:
    characters = page.get_textpage()
    glyphs = list(_glyphs(characters.raw, upright))
    depths = {bytes(item.raw): item.level for item in page.get_objects([raw.FPDF_PAGEOBJ_TEXT])}
    _describe_runs(glyphs, depths)
    draws_spaces = _draws_spaces(glyphs)
    styles = _styles_drawn_in_phrases(glyphs)
    glyph_lines = list(_lines(glyphs))
    if any(RTL_LETTER.match(glyph.text) for glyph in glyphs):
        # PDFium can reverse the lines of right-to-left text along with its words.
        order = {source: index for index, source in enumerate(depths)}
        glyph_lines.sort(key=lambda line: order.get(bytes(line[0].run.source or b""), 0))
    lines = list(filter(None, (_words(line, draws_spaces, styles) for line in glyph_lines)))
    _find_fixed_widths([word for words in lines for word in words])
    return [Line(words) for words in lines]


def _describe_runs(glyphs: list[_Glyph], depths: dict[bytes, int]) -> None:
    """Add what only the page's list of objects tells. A space drawn alone has no character."""
    runs = {bytes(glyph.run.source): glyph.run for glyph in glyphs if not glyph.is_generated}
    for source, run in runs.items():
        run.depth = depths.get(source, 0)
    for before, source in pairwise(depths):
        if source in runs and before not in runs:
            runs[source].follows_space = True


def _draws_spaces(glyphs: list[_Glyph]) -> bool:
    """Say whether a short jump may end a cell. It may not if it is how words are spaced."""
    is_jump = [
        glyph.is_generated and after.left - before.right < MIN_COLUMN_GAP_EM * after.run.size
        for before, glyph, after in zip(glyphs, glyphs[1:], glyphs[2:], strict=False)
        if glyph.text == " " and not after.run.follows_space
    ]
    return sum(is_jump) <= MAX_JUMP_SHARE * len(is_jump)


def _styles_drawn_in_phrases(glyphs: list[_Glyph]) -> set[_Style]:
    """Return the styles in which a space is drawn in one piece with the text to its right."""
    drawn = (glyph for glyph in glyphs if not glyph.is_generated)
    pairs = ((one, two) for one, two in pairwise(drawn) if one.run is two.run)
    lefts = (one if one.x < two.x else two for one, two in pairs)
    return {left.run.style for left in lefts if left.text == " "}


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


def _glyphs(characters: Any, upright: pdfium.PdfMatrix) -> Iterator[_Glyph]:
    x, y, box, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF(), raw.FS_MATRIX()
    a, b, c, d, _, _ = upright.get()
    run, run_address = _Run(None, 0, 1, 0, False), b""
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
            run = _Run(source, b * x.value + d * y.value, size, font, is_sideways)
        one, other = a * box.left + c * box.top, a * box.right + c * box.bottom
        left, right = (one, other) if one < other else (other, one)
        yield _Glyph(text, left, right, a * x.value + c * y.value, run, is_generated)


def _lines(glyphs: list[_Glyph]) -> Iterator[list[_Glyph]]:
    """Split the glyphs into lines. PDFium's own breaks are trusted only for sideways text."""
    line: list[_Glyph] = []
    first = last = None
    for glyph in glyphs:
        if not glyph.is_generated and glyph.run is not last:
            if first and last and not _continues(first, last, glyph, line[-1]):
                yield line
                line, first = [], None
            if first is None or not _is_mark(glyph.text):
                first, last = first or glyph.run, glyph.run
        line.append(glyph)
    yield line


def _continues(first: _Run, last: _Run, glyph: _Glyph, before: _Glyph) -> bool:
    run = glyph.run
    if run.is_sideways or last.is_sideways:
        return run.is_sideways == last.is_sideways and before.text != "\n"
    size = max(run.size, last.size)
    drop = abs(run.baseline - last.baseline)
    gap = glyph.left - before.right
    # A subscript may go back to the start of the superscript over it.
    is_near = gap < MAX_SCRIPT_GAP_EM * size and (gap > -size or run.size != last.size)
    is_script = drop < MAX_SCRIPT_SHIFT_EM * size and is_near
    is_mark = drop < size and _is_mark(glyph.text)
    return is_script or is_mark or abs(run.baseline - first.baseline) < MAX_BASELINE_DRIFT_EM * size


def _is_mark(text: str) -> bool:
    return text >= "\u0300" and unicodedata.category(text[0]) == "Mn"


def _words(line: list[_Glyph], draws_spaces: bool, styles: set[_Style]) -> list[Word]:
    inked = [glyph for glyph in line if not glyph.text.isspace()]
    if not inked:
        return []
    if inked[0].run.is_sideways:
        inked[0].text = "".join(glyph.text for glyph in line).strip()
        return [_word(inked[:1], "\t")]
    is_rtl = any(RTL_LETTER.search(glyph.text) for glyph in inked)
    if is_rtl:
        line, draws_spaces = _from_the_left(line), False
    words: list[Word] = []
    group: list[_Glyph] = []
    spaces: list[_Glyph] = []
    separator = "\t"
    for glyph in line:
        if glyph.text.isspace():
            spaces.append(glyph)
            continue
        if group and (following := _separator(group, spaces, glyph, draws_spaces)):
            if is_rtl and following == " " and _is_number_first(group, spaces[0], glyph, styles):
                following = RTL_SPACE
            words += _split_at_blanks(group, separator)
            group, separator = [], following
        if group and not spaces and _is_raised_digit(group[-1], glyph):
            glyph.text = "^" + glyph.text  # A power or a footnote must not change the number.
        group.append(glyph)
        spaces = []
    words += _split_at_blanks(group, separator)
    # PDFium keeps only the first of several spaces.
    if line[0].text == " " and line[0].right > line[0].left:
        words[0].indent = round((words[0].left - line[0].left) / (line[0].right - line[0].left))
    return words


def _separator(word: list[_Glyph], spaces: list[_Glyph], glyph: _Glyph, draws_spaces: bool) -> str:
    """Return what is between a word and the next glyph: a space, a jump (a tab), or nothing."""
    last, size = word[-1], glyph.run.size
    gap = (glyph.left - last.right) / size
    if not spaces:
        return "\t" if gap > MAX_LETTER_GAP_EM else ""
    if not all(space.is_generated for space in spaces):
        return " "
    if gap >= MIN_COLUMN_GAP_EM:
        return "\t"
    letter_gap = (last.left - word[-2].right) / size if len(word) > 1 else 0
    is_letter_spacing = letter_gap > MIN_SPACE_EM / 2 and gap < letter_gap + MIN_SPACE_EM
    is_script_or_cjk = -1 < gap < MIN_SPACE_EM or ord(glyph.text[0]) >= FIRST_CJK
    if is_letter_spacing or (spaces[0].text == "\n" and is_script_or_cjk):
        return ""
    is_jump = draws_spaces and glyph.run is not last.run and not glyph.run.follows_space
    return "\t" if is_jump and gap > MIN_SPACE_EM else " "


def _is_raised_digit(before: _Glyph, glyph: _Glyph) -> bool:
    rise = before.run.baseline - glyph.run.baseline
    is_raised = glyph.run.size < before.run.size and rise > MIN_SUPERSCRIPT_RISE
    return is_raised and before.text.isdigit() and glyph.text.isdigit()


def _is_number_first(word: list[_Glyph], space: _Glyph, glyph: _Glyph, styles: set[_Style]) -> bool:
    """Say whether a number to the right of a Latin word is read before it.

    In right-to-left text "512 GB" is shown as "GB 512", which is also how "Windows 11" is shown.
    Only the name is drawn in one piece. Some programs draw both alike, and then a unit tells.
    """
    last = word[-1]
    if not (last.text.isascii() and last.text.isalpha() and glyph.text.isdigit()):
        return False
    is_in_pieces = space.is_generated and bytes(last.run.source) != bytes(glyph.run.source)
    if is_in_pieces and last.run.style == glyph.run.style and last.run.style in styles:
        return True
    return bool(_UNIT.fullmatch("".join(letter.text for letter in word)))


def _split_at_blanks(glyphs: list[_Glyph], separator: str) -> list[Word]:
    """Make a word, or several if it has a blank in which a form's value may be written."""
    text = "".join(glyph.text[0] for glyph in glyphs)
    cuts = sorted({0, len(text), *(end for blank in _BLANK.finditer(text) for end in blank.span())})
    return [_word(glyphs[start:end], "" if start else separator) for start, end in pairwise(cuts)]


def _word(glyphs: list[_Glyph], separator: str) -> Word:
    run = glyphs[0].run
    top = run.baseline - ASCENT_EM * run.size
    texts = [glyph.text if glyph.text < "\x80" else _plain(glyph.text) for glyph in glyphs]
    right = max(glyphs[0].right, glyphs[-1].right)
    return Word(glyphs[0].left, top, right, top + run.size, texts, separator, run.font, run.depth)


def _plain(text: str) -> str:
    """Spell ligatures and Arabic's joined shapes with ordinary letters, but keep ² and ½."""
    return _PRESENTATION_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)


def _from_the_left(line: list[_Glyph]) -> list[_Glyph]:
    """Undo PDFium's reordering of right-to-left text, which is often wrong."""
    places = defaultdict(list)
    for glyph in line:
        if not glyph.is_generated:
            places[glyph.x, bytes(glyph.run.source), glyph.text == " "].append(glyph)
    glyphs: list[_Glyph] = []
    marks: list[_Glyph] = []
    for parts in places.values():
        glyph = parts[0]
        if len(parts) > 1:
            glyph.text = _actual_text(glyph.run.source) or _spelling(parts)
        glyph.left, glyph.right = glyph.x, max(part.right for part in parts)
        (marks if all(map(_is_mark, glyph.text)) else glyphs).append(glyph)
    for mark in marks:
        middle = (mark.left + mark.right) / 2
        base = min(glyphs, key=lambda glyph: max(glyph.left - middle, middle - glyph.right))
        base.text += mark.text
    glyphs.sort(key=lambda glyph: glyph.x)
    spaced = glyphs[:1]
    for before, glyph in pairwise(glyphs):
        min_gap = MIN_SPACE_AFTER_MARK_EM if _is_mark(before.text[-1]) else MIN_SPACE_EM
        if glyph.left - before.right > min_gap * glyph.run.size:
            spaced.append(_Glyph(" ", before.right, glyph.left, before.right, glyph.run, True))
        spaced.append(glyph)
    return spaced


def _spelling(parts: list[_Glyph]) -> str:
    """Return the characters of one glyph in reading order."""
    text = "".join(part.text for part in parts)
    is_reversed = RTL_LETTER.search(text) and text not in _LIGATURES and not _is_mark(text[-1])
    return text[::-1] if is_reversed else _FRACTIONS.get(text.replace("\u2044", "/"), text)


def _actual_text(source: Any) -> str:
    buffer, length = (ctypes.c_ubyte * MAX_ACTUAL_TEXT_BYTES)(), ctypes.c_ulong()
    for index in range(raw.FPDFPageObj_CountMarks(source)):
        mark = raw.FPDFPageObj_GetMark(source, index)
        if raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", buffer, len(buffer), length):
            data = bytes(buffer[: length.value])
            return data.decode("utf-16", "replace") if data.startswith(b"\xfe\xff") else ""
    return ""


def _find_fixed_widths(words: list[Word]) -> None:
    """Give a pitch to the words of each fixed-width font. Few files mark such fonts."""
    fonts = defaultdict(list)
    for word in words:
        fonts[word.font].append(word)
    known: set[float] = set()
    for same_font in sorted(fonts.values(), key=len, reverse=True):
        # Digits are equally wide in most fonts, so words that differ only in them count once.
        pitches = {
            re.sub(r"\d", "", word.text): round(word.width / word.height / len(word.glyphs), 2)
            for word in same_font
            if re.search("[a-z]|[A-Z]{3}", word.text)
        }
        for pitch, count in Counter(pitches.values()).most_common(1):
            # A few bold keywords are enough, if their pitch is that of the code around them.
            is_enough = count >= MIN_SAME_PITCH_WORDS or pitch in known
            if pitch and is_enough and count > MIN_SAME_PITCH_SHARE * len(pitches):
                known.add(pitch)
                for word in same_font:
                    word.pitch = pitch * word.height
