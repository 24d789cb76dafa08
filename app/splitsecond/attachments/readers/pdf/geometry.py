"""Words, lines and tables at their places on an upright page, in points. The y axis points down."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from splitsecond.attachments.readers.pdf.bidi import RTL_SPACE, reading_order

MIN_COLUMN_GAP_EM = 0.7

_NUMBER = re.compile(r"\W*(?:[A-Z]{3} )?\d[\d\W]*[A-Za-z]{0,3}")
_LIST_MARKER = re.compile(r"[•◦▪■●○‣·\uf000-\uf0ff]|\(?(\d+|\w|[ivx]+)[.)]|\[\d+\]")


@dataclass(eq=False)
class Box:
    left: float
    top: float
    right: float
    bottom: float

    def __post_init__(self) -> None:
        self.width, self.height = self.right - self.left, self.bottom - self.top
        self.x, self.y = self.left + self.width / 2, self.top + self.height / 2

    def x_gap(self, other: "Box") -> float:
        """Return the horizontal distance, which is negative if one box is over the other."""
        return max(self.left, other.left) - min(self.right, other.right)

    def y_gap(self, other: "Box") -> float:
        return max(self.top, other.top) - min(self.bottom, other.bottom)

    def offset_from(self, other: "Box") -> float:
        """Return how far the boxes are from having a side or their middles in line."""
        return min(
            abs(self.left - other.left), abs(self.x - other.x), abs(self.right - other.right)
        )

    def is_level_with(self, other: "Box") -> bool:
        return self.y_gap(other) < -0.45 * min(self.height, other.height)

    def holds(self, other: "Box") -> bool:
        return self.left <= other.x < self.right and self.top <= other.y < self.bottom


def bounds(boxes: Iterable[Box]) -> Box:
    edges = ((box.left, box.top, box.right, box.bottom) for box in boxes)
    lefts, tops, rights, bottoms = zip(*edges, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


@dataclass(eq=False)
class Word(Box):
    """A word, one em high. Its glyphs go from left to right, whatever its script."""

    glyphs: list[str]
    separator: str = "\t"  # To its left is a space, an `RTL_SPACE`, a jump (a tab), or nothing.
    font: int = 0
    depth: int = 0  # It is drawn within this many groups. A flattened field becomes a group.
    pitch: float = 0  # This is the width of a glyph, in a fixed-width font only.
    indent: int = 0
    is_field: bool = False

    @property
    def text(self) -> str:
        return "".join(self.glyphs)


class Line(Box):
    """Words that are level with each other, from left to right."""

    def __init__(self, words: Iterable[Word]) -> None:
        self.words = sorted(words, key=lambda word: word.left)
        # A drop cap or a superscript does not move the line.
        longest = max(self.words, key=lambda word: len(word.glyphs))
        right = max(word.right for word in self.words)
        super().__init__(self.words[0].left, longest.top, right, longest.bottom)
        self.is_fixed_width = all(word.pitch for word in self.words)

    @cached_property
    def is_number(self) -> bool:
        return bool(_NUMBER.fullmatch(" ".join(word.text for word in self.words)))

    def text(self, is_rtl_page: bool = False) -> str:
        glyphs = list(self.words[0].glyphs)
        for before, word in pairwise(self.words):
            spaces = round((word.left - before.right) / word.pitch) if self.is_fixed_width else 0
            space = RTL_SPACE if word.separator == RTL_SPACE else " "
            glyphs += space * max(spaces, len(word.separator))
            glyphs += word.glyphs
        return reading_order(glyphs, is_rtl_page).replace(RTL_SPACE, " ")

    @cached_property
    def phrases(self) -> list["Line"]:
        """Split the line wherever a table's cell might end."""
        gaps = [(word.left - before.right) / self.height for before, word in pairwise(self.words)]
        is_justified = len(gaps) > 1 and max(gaps) - min(gaps) < 0.15 and not self.is_number
        groups = [[self.words[0]]]
        for gap, word in zip(gaps, self.words[1:], strict=True):
            is_wide = gap > MIN_COLUMN_GAP_EM and not (is_justified and gap < 3)
            is_item = len(groups[-1]) == 1 and _LIST_MARKER.fullmatch(groups[-1][0].text)
            if (is_wide or word.separator == "\t") and not (is_item and gap < 2):
                groups.append([])
            groups[-1].append(word)
        return [self] if len(groups) == 1 else [Line(group) for group in groups]


Cell = list[Line]


@dataclass(eq=False)
class Table:
    rows: list[list[Cell]]
    columns: list[Box]

    @property
    def words(self) -> list[Word]:
        return [word for row in self.rows for cell in row for line in cell for word in line.words]


def stack(words: Iterable[Word]) -> list[Line]:
    """Arrange words in lines by their places alone, from the top down."""
    groups: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.y):
        if not groups or not word.is_level_with(groups[-1][0]):
            groups.append([])
        groups[-1].append(word)
    return [Line(group) for group in groups]
