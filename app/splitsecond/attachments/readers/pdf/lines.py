"""A page's lines of words, in the order of drawing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

import pypdfium2 as pdfium
from pypdfium2 import raw

from splitsecond.attachments.readers.pdf.bidi import RTL_LETTER
from splitsecond.attachments.readers.pdf.geometry import MIN_COLUMN_GAP_EM, Line, Word
from splitsecond.attachments.readers.pdf.glyphs import (
    Glyph,
    Style,
    TextRun,
    is_combining,
    read_glyphs,
)
from splitsecond.attachments.readers.pdf.words import words_of

MAX_JUMP_SHARE = 0.8  # A tight table of figures has more jumps than spaces.
MAX_BASELINE_DRIFT_EM = 0.3
MAX_SCRIPT_SHIFT_EM = 0.55
MAX_SCRIPT_GAP_EM = 0.5
MIN_SAME_PITCH_SHARE = 0.8
MIN_SAME_PITCH_WORDS = 3


def read_lines(page: pdfium.PdfPage, upright: pdfium.PdfMatrix) -> list[Line]:
    characters = page.get_textpage()
    glyphs = list(read_glyphs(characters.raw, upright))
    depths = {bytes(item.raw): item.level for item in page.get_objects([raw.FPDF_PAGEOBJ_TEXT])}
    _describe_runs(glyphs, depths)
    draws_spaces = _draws_spaces(glyphs)
    styles = _styles_drawn_in_phrases(glyphs)
    glyph_lines = list(_lines(glyphs))
    if any(RTL_LETTER.match(glyph.text) for glyph in glyphs):
        # PDFium can reverse the lines of right-to-left text along with its words.
        order = {source: index for index, source in enumerate(depths)}
        glyph_lines.sort(key=lambda line: order.get(bytes(line[0].run.source or b""), 0))
    lines = list(filter(None, (words_of(line, draws_spaces, styles) for line in glyph_lines)))
    _find_fixed_widths([word for words in lines for word in words])
    return [Line(words) for words in lines]


def _describe_runs(glyphs: list[Glyph], depths: dict[bytes, int]) -> None:
    """Add what only the page's list of objects tells. A space drawn alone has no character."""
    runs = {bytes(glyph.run.source): glyph.run for glyph in glyphs if not glyph.is_generated}
    for source, run in runs.items():
        run.depth = depths.get(source, 0)
    for before, source in pairwise(depths):
        if source in runs and before not in runs:
            runs[source].follows_space = True


def _draws_spaces(glyphs: list[Glyph]) -> bool:
    """Say whether a short jump may end a cell. It may not if it is how words are spaced."""
    is_jump = [
        glyph.is_generated and after.left - before.right < MIN_COLUMN_GAP_EM * after.run.size
        for before, glyph, after in zip(glyphs, glyphs[1:], glyphs[2:], strict=False)
        if glyph.text == " " and not after.run.follows_space
    ]
    return sum(is_jump) <= MAX_JUMP_SHARE * len(is_jump)


def _styles_drawn_in_phrases(glyphs: list[Glyph]) -> set[Style]:
    """Return the styles in which a space is drawn in one piece with the text to its right."""
    drawn = (glyph for glyph in glyphs if not glyph.is_generated)
    pairs = ((one, two) for one, two in pairwise(drawn) if one.run is two.run)
    lefts = (one if one.x < two.x else two for one, two in pairs)
    return {left.run.style for left in lefts if left.text == " "}


def _lines(glyphs: list[Glyph]) -> Iterator[list[Glyph]]:
    """Split the glyphs into lines. PDFium's own breaks are trusted only for sideways text."""
    line: list[Glyph] = []
    first = last = None
    for glyph in glyphs:
        if not glyph.is_generated and glyph.run is not last:
            if first and last and not _continues(first, last, glyph, line[-1]):
                yield line
                line, first = [], None
            if first is None or not is_combining(glyph.text):
                first, last = first or glyph.run, glyph.run
        line.append(glyph)
    yield line


def _continues(first: TextRun, last: TextRun, glyph: Glyph, before: Glyph) -> bool:
    run = glyph.run
    if run.is_sideways or last.is_sideways:
        return run.is_sideways == last.is_sideways and before.text != "\n"
    size = max(run.size, last.size)
    drop = abs(run.baseline - last.baseline)
    gap = glyph.left - before.right
    # A subscript may go back to the start of the superscript over it.
    is_near = gap < MAX_SCRIPT_GAP_EM * size and (gap > -size or run.size != last.size)
    is_script = drop < MAX_SCRIPT_SHIFT_EM * size and is_near
    is_mark = drop < size and is_combining(glyph.text)
    return is_script or is_mark or abs(run.baseline - first.baseline) < MAX_BASELINE_DRIFT_EM * size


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
