"""Joining the glyphs of one line into words."""

import ctypes
import re
import unicodedata
from collections import defaultdict
from itertools import pairwise
from typing import Any

from pypdfium2 import raw

from splitsecond.attachments.readers.pdf.bidi import RTL_LETTER, RTL_SPACE
from splitsecond.attachments.readers.pdf.geometry import MIN_COLUMN_GAP_EM, Word
from splitsecond.attachments.readers.pdf.glyphs import FIRST_CJK, Glyph, Style, is_combining

MIN_SPACE_EM = 0.15
MIN_SPACE_AFTER_MARK_EM = 0.24  # PDFium may give a letter only the width of its mark.
MAX_LETTER_GAP_EM = 1
MIN_SUPERSCRIPT_RISE = 1  # This is in points.
ASCENT_EM = 0.8
MAX_ACTUAL_TEXT_BYTES = 1024
_PRESENTATION_FORM = re.compile(r"[\ufb00-\ufdff\ufe70-\ufefc]")
_BLANK = re.compile(r"_{3,}|\.{5,}")
_UNIT = re.compile(
    r"[KMGT]i?B|[kMG](Hz|bps|Wh?)|[kcm]m|[km]g|m[lL]|mAh|USD|EUR|GBP|ILS|NIS|SAR|AED"
)
# PDFium may spell these ligatures in either direction.
_LIGATURES = {"لا", "لأ", "لإ", "لآ", "الله", "لله", "ریال"}
_FRACTIONS = {unicodedata.normalize("NFKC", sign).replace("\u2044", "/"): sign for sign in "¼½¾⅓⅔"}


def words_of(line: list[Glyph], draws_spaces: bool, styles: set[Style]) -> list[Word]:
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
    group: list[Glyph] = []
    spaces: list[Glyph] = []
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


def _separator(word: list[Glyph], spaces: list[Glyph], glyph: Glyph, draws_spaces: bool) -> str:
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


def _is_raised_digit(before: Glyph, glyph: Glyph) -> bool:
    rise = before.run.baseline - glyph.run.baseline
    is_raised = glyph.run.size < before.run.size and rise > MIN_SUPERSCRIPT_RISE
    return is_raised and before.text.isdigit() and glyph.text.isdigit()


def _is_number_first(word: list[Glyph], space: Glyph, glyph: Glyph, styles: set[Style]) -> bool:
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


def _split_at_blanks(glyphs: list[Glyph], separator: str) -> list[Word]:
    """Make a word, or several if it has a blank in which a form's value may be written."""
    text = "".join(glyph.text[0] for glyph in glyphs)
    cuts = sorted({0, len(text), *(end for blank in _BLANK.finditer(text) for end in blank.span())})
    return [_word(glyphs[start:end], "" if start else separator) for start, end in pairwise(cuts)]


def _word(glyphs: list[Glyph], separator: str) -> Word:
    run = glyphs[0].run
    top = run.baseline - ASCENT_EM * run.size
    texts = [glyph.text if glyph.text < "\x80" else _plain(glyph.text) for glyph in glyphs]
    right = max(glyphs[0].right, glyphs[-1].right)
    return Word(glyphs[0].left, top, right, top + run.size, texts, separator, run.font, run.depth)


def _plain(text: str) -> str:
    """Spell ligatures and Arabic's joined shapes with ordinary letters, but keep ² and ½."""
    return _PRESENTATION_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)


def _from_the_left(line: list[Glyph]) -> list[Glyph]:
    """Undo PDFium's reordering of right-to-left text, which is often wrong."""
    places = defaultdict(list)
    for glyph in line:
        if not glyph.is_generated:
            places[glyph.x, bytes(glyph.run.source), glyph.text == " "].append(glyph)
    glyphs: list[Glyph] = []
    marks: list[Glyph] = []
    for parts in places.values():
        glyph = parts[0]
        if len(parts) > 1:
            glyph.text = _actual_text(glyph.run.source) or _spelling(parts)
        glyph.left, glyph.right = glyph.x, max(part.right for part in parts)
        (marks if all(map(is_combining, glyph.text)) else glyphs).append(glyph)
    for mark in marks:
        middle = (mark.left + mark.right) / 2
        base = min(glyphs, key=lambda glyph: max(glyph.left - middle, middle - glyph.right))
        base.text += mark.text
    glyphs.sort(key=lambda glyph: glyph.x)
    spaced = glyphs[:1]
    for before, glyph in pairwise(glyphs):
        min_gap = MIN_SPACE_AFTER_MARK_EM if is_combining(before.text[-1]) else MIN_SPACE_EM
        if glyph.left - before.right > min_gap * glyph.run.size:
            spaced.append(Glyph(" ", before.right, glyph.left, before.right, glyph.run, True))
        spaced.append(glyph)
    return spaced


def _spelling(parts: list[Glyph]) -> str:
    """Return the characters of one glyph in reading order."""
    text = "".join(part.text for part in parts)
    is_reversed = RTL_LETTER.search(text) and text not in _LIGATURES and not is_combining(text[-1])
    return text[::-1] if is_reversed else _FRACTIONS.get(text.replace("\u2044", "/"), text)


def _actual_text(source: Any) -> str:
    buffer, length = (ctypes.c_ubyte * MAX_ACTUAL_TEXT_BYTES)(), ctypes.c_ulong()
    for index in range(raw.FPDFPageObj_CountMarks(source)):
        mark = raw.FPDFPageObj_GetMark(source, index)
        if raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", buffer, len(buffer), length):
            data = bytes(buffer[: length.value])
            return data.decode("utf-16", "replace") if data.startswith(b"\xfe\xff") else ""
    return ""
