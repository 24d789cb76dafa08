"""What a page draws besides text: pictures, and the rules of tables."""

import ctypes
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from splitsecond.attachments.readers.pdf.geometry import Box

MAX_RULE_WIDTH = 3  # Rules that come this close also count as touching.
MAX_RULES = 500  # A page with more in one direction is a drawing.
MAX_SHAPES = 20_000
MIN_PICTURE_SIDE = 12  # Smaller images are bullets and borders.


@dataclass
class Graphics:
    horizontals: list[Box]
    verticals: list[Box]
    pictures: int
    pictured_share: float  # This much of the page is under pictures.
    is_blank: bool


def read_graphics(page: pdfium.PdfPage, upright: pdfium.PdfMatrix) -> Graphics:
    count = raw.FPDFPage_CountObjects(page)
    shapes = list(_shapes((raw.FPDFPage_GetObject(page, i) for i in range(count)), upright))
    strokes: list[Box] = []
    images: list[Box] = []
    for shape, kind, matrix in shapes:
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            images.append(Box(*matrix.on_rect(0, 0, 1, 1)))
        elif kind == raw.FPDF_PAGEOBJ_PATH and len(shapes) <= MAX_SHAPES:
            strokes += _strokes(shape, matrix)
    verticals = map(_transposed, _horizontal_rules(map(_transposed, strokes)))
    pictures = sum(min(image.width, image.height) >= MIN_PICTURE_SIDE for image in images)
    share = sum(image.width * image.height for image in images) / math.prod(page.get_size())
    return Graphics(_horizontal_rules(strokes), list(verticals), pictures, share, not shapes)


def _shapes(
    items: Iterable[Any], outer: pdfium.PdfMatrix
) -> Iterator[tuple[Any, int, pdfium.PdfMatrix]]:
    own = raw.FS_MATRIX()
    for item in items:
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            continue
        raw.FPDFPageObj_GetMatrix(item, own)
        matrix = pdfium.PdfMatrix.from_raw(own).multiply(outer)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            count = raw.FPDFFormObj_CountObjects(item)
            yield from _shapes([raw.FPDFFormObj_GetObject(item, i) for i in range(count)], matrix)
        else:
            yield item, kind, matrix


def _strokes(path: Any, matrix: pdfium.PdfMatrix) -> list[Box]:
    """Return the bounds of each straight edge, unless the path only shades a rectangle."""
    fill, is_stroked, x, y = ctypes.c_int(), ctypes.c_int(), ctypes.c_float(), ctypes.c_float()
    raw.FPDFPath_GetDrawMode(path, fill, is_stroked)
    edges = []
    start = (0.0, 0.0)
    for index in range(min(raw.FPDFPath_CountSegments(path), 4 * MAX_RULES)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_BEZIERTO and not is_stroked:
            return []
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        if kind == raw.FPDF_SEGMENT_LINETO:
            edges.append(Box(*matrix.on_rect(*start, x.value, y.value)))
        start = (x.value, y.value)
    is_thick = all(max(edge.width, edge.height) > MAX_RULE_WIDTH for edge in edges)
    return [] if is_thick and not is_stroked and len(edges) <= 4 else edges


def _transposed(box: Box) -> Box:
    return Box(box.top, box.left, box.bottom, box.right)


def _horizontal_rules(strokes: Iterable[Box]) -> list[Box]:
    """Join strokes into rules, since a table's are often drawn cell by cell."""
    levels: list[list[Box]] = []
    for stroke in sorted(strokes, key=lambda stroke: stroke.y):
        if stroke.height <= MAX_RULE_WIDTH < stroke.width:
            if not levels or stroke.y - levels[-1][0].y > MAX_RULE_WIDTH:
                levels.append([])
            levels[-1].append(stroke)
    rules: list[Box] = []
    for level in levels:
        y = level[0].y
        for stroke in sorted(level, key=lambda stroke: stroke.left):
            is_joined = rules and rules[-1].y == y and stroke.x_gap(rules[-1]) <= MAX_RULE_WIDTH
            start = rules.pop() if is_joined else stroke
            rules.append(Box(start.left, y, max(start.right, stroke.right), y))
    return rules if len(rules) <= MAX_RULES else []
