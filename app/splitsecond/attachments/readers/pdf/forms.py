"""Putting values beside their labels. A file keeps a form's values apart, or draws them last."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import median

from splitsecond.attachments.readers.pdf.bidi import is_mostly_rtl
from splitsecond.attachments.readers.pdf.geometry import Box, Line, Word, stack

MAX_LABEL_WORDS = 6
MAX_LABEL_GAP = 16  # A label over or under its field is at most this many points from it.
MIN_GAP_DIFFERENCE = 2  # A label has to be this many points nearer than another to be preferred.
MAX_WRAP_PITCH_EM = 1.7
MAX_LINE_HEIGHT = 24  # A taller field has several lines, and its text starts at the top.
MAX_CELL_HEIGHT_EM = 4
MAX_LEVEL_SENTENCES = 3
MAX_RUNS = 200  # A page that goes back up more often is a drawing.
FIELD_TEXT_SIZE = 10

_LABEL_ENDS = (":", "\uff1a", "?")
_BLANK = re.compile(r"[_.…]{3,}|[☐□❑❏○◯]")


@dataclass(eq=False)
class Field:
    box: Box
    text: str
    name: str = ""  # This stands in for a label that is missing or in doubt.
    is_button: bool = False

    @cached_property
    def word(self) -> Word:
        """Return the text as one glyph, since it is in reading order already."""
        box = self.box
        top = box.top + (min(box.height, MAX_LINE_HEIGHT) - FIELD_TEXT_SIZE) / 2
        left, right = box.left + min(box.width / 4, 5), box.right - min(box.width / 4, 5)
        return Word(left, top, right, top + FIELD_TEXT_SIZE, [self.text], is_field=True)


def with_fields(lines: list[Line], fields: list[Field]) -> list[Line]:
    """Return the lines with each field's value in its label's line, or in a line of its own."""
    if not fields:
        return lines
    # A form is often drawn in no order, so it is read by rows unless it has columns of prose.
    long = [line for line in lines if len(line.words) > MAX_LABEL_WORDS]
    has_columns = len(long) - len(stack(line.words[0] for line in long)) > MAX_LEVEL_SENTENCES
    lines = list(lines) if has_columns else stack(word for line in lines for word in line.words)
    phrases = [phrase for line in lines for phrase in line.phrases]
    phrases = [phrase for phrase in phrases if not _BLANK.fullmatch(phrase.text())]
    boxes = [field.box for field in fields]
    labels = _labels_over_or_under(boxes, phrases)
    for field in sorted(fields, key=lambda field: (field.box.top, field.box.left)):
        if not field.text:
            continue
        box, word = field.box, field.word
        others = [other for other in boxes if other is not box]
        beside, label = _beside(box, phrases), labels.get(box)
        is_stacked = any(_are_stacked(box, other, phrases) for other in others)
        if label and not is_stacked and _is_preferred(label, beside, field, others):
            word = _after(label, word)
        elif beside and box.holds(beside) and beside.width < box.width:
            word = _after(beside, word)
        elif beside:
            word = replace(word, top=beside.top, bottom=beside.bottom)
        elif field.name and not is_stacked:
            word = replace(word, glyphs=[f"{field.name}: {field.text}"])
        _insert(lines, Line([word]), box)
    return lines


def _labels_over_or_under(boxes: list[Box], phrases: list[Line]) -> dict[Box, Line]:
    """Return the label of each field that has one over or under it, unless that is in doubt.

    Text between two fields could be the label of either, so a column of them is judged as a whole.
    """
    free = [phrase for phrase in phrases if not any(map(phrase.is_level_with, boxes))]
    over = {box: label for box in boxes if (label := _above(box, phrases))}
    under = {box: label for box in boxes if (label := _below(box, free))}
    columns: list[list[Box]] = []
    open_columns: dict[Line | None, list[Box]] = {}
    for box in sorted(boxes, key=lambda box: box.top):
        column = open_columns.pop(over.get(box), [])
        if not column:
            columns.append(column)
        column.append(box)
        if box in under:
            open_columns[under[box]] = column
    labels: dict[Box, Line] = {}
    for column in columns:
        side = _labelled_side(column, over, under)
        labels |= {box: side[box] for box in column if box in side}
    return labels


def _labelled_side(
    column: list[Box], over: dict[Box, Line], under: dict[Box, Line]
) -> dict[Box, Line]:
    """Choose the side on which every field has text, or else the nearer, or else neither."""
    if column[-1] not in under:
        return over
    if column[0] not in over:
        return under
    difference = median(box.y_gap(over[box]) - box.y_gap(under[box]) for box in column)
    label, hint = over[column[0]].text(), under[column[0]].text()
    has_hint = label.endswith(_LABEL_ENDS) or hint[0] == "(" or hint[0].islower()
    if difference < -MIN_GAP_DIFFERENCE or (len(column) == 1 and has_hint):
        return over
    return under if difference > MIN_GAP_DIFFERENCE else {}


def _is_preferred(label: Line, beside: Line | None, field: Field, others: list[Box]) -> bool:
    """Say whether the text over or under a field is its label, rather than the text beside it."""
    box = field.box
    if beside is None or field.is_button or beside.x_gap(box) < 0:
        return beside is None
    left, right = sorted([beside.x, box.x])
    is_cut_off = any(left < other.x < right and other.is_level_with(box) for other in others)
    is_flush = label.offset_from(box) < FIELD_TEXT_SIZE
    return is_flush and (is_cut_off or (label.y < box.y and _is_after(beside, box)))


def _after(label: Line, word: Word) -> Word:
    x = label.left - 0.1 if is_mostly_rtl(label.text()) else label.right
    return replace(word, left=x, top=label.top, right=x, bottom=label.bottom, separator=" ")


def _are_stacked(one: Box, other: Box, phrases: list[Line]) -> bool:
    """Say whether two fields are in a column with no label between them, as in a table."""
    if one.x_gap(other) >= 0 or one.y_gap(other) > MAX_LABEL_GAP:
        return False
    top, bottom = sorted([one.y, other.y])
    return not any(top < phrase.y < bottom and phrase.x_gap(one) < 0 for phrase in phrases)


def with_late_text_in_place(lines: list[Line], rules: list[Box]) -> list[Line]:
    """Move text that goes back up the page to fill in what was drawn before.

    That is a flattened form's values, or a table that is drawn column by column. An article's
    second column goes back up too, so each downward run of lines is judged as a whole.
    """
    starts = [i + 1 for i, (one, two) in enumerate(pairwise(lines)) if two.y < one.top]
    if not 0 < len(starts) <= MAX_RUNS:
        return lines
    placed = lines[: starts[0]]
    for start, end in pairwise([*starts, len(lines)]):
        run = lines[start:end]
        phrases = [phrase for line in placed for phrase in line.phrases]
        values = [line for line in run if _is_value(line, phrases, rules)]
        # A table's next cell goes back up too, and may have a figure in one of its lines.
        is_next_cell = len(values) == 1 and _is_in_wrapped_row(values[0], run, lines[:start])
        if 2 * len(values) >= len(run) and not is_next_cell:
            is_form = 2 * sum(line.is_number for line in run) < len(run)
            for line in run:
                line.words[0].is_field = is_form
                _insert(placed, line, line)
        else:
            placed += run
    return placed


def _is_in_wrapped_row(value: Line, run: list[Line], earlier: list[Line]) -> bool:
    """Say whether a line is a cell's second, or goes back up only past the cell before it."""
    if value is not run[0]:
        return _are_set_close(run[0], value)
    last = earlier[-1]
    is_near = last.top - value.top < MAX_CELL_HEIGHT_EM * value.height
    is_wrapped = len(earlier) > 1 and _are_set_close(earlier[-2], last)
    return is_near and is_wrapped and len(last.words) <= MAX_LABEL_WORDS


def _are_set_close(above: Line, below: Line) -> bool:
    return 0 < below.y - above.y < MAX_WRAP_PITCH_EM * below.height


def _is_value(line: Line, earlier: list[Line], rules: list[Box]) -> bool:
    phrase = line.phrases[0]
    beside = _beside(phrase, earlier)
    label = beside or _above(phrase, earlier)
    if label is None:
        return False
    if beside and any(_fills(phrase, word) for word in label.words):
        return True
    is_short = max(len(label.words), len(phrase.words)) <= MAX_LABEL_WORDS
    is_other_font = label.words[0].font != phrase.words[0].font
    if beside and label.text().endswith(_LABEL_ENDS):
        return is_short or is_other_font
    # Another font is not enough, since blocks side by side often have one each.
    is_flattened = phrase.words[0].depth > label.words[0].depth
    is_on_rule = is_other_font and any(_is_on(rule, line) for rule in rules)
    is_figure = beside is not None and phrase.is_number
    return is_short and (is_figure or is_flattened or is_on_rule)


def _is_on(rule: Box, line: Line) -> bool:
    """A form's rule is longer than its value, unlike an underline or a fraction's bar."""
    is_under = line.y < rule.y < line.bottom + line.height and rule.x_gap(line) < 0
    return is_under and rule.width > line.width + line.height


def _fills(value: Box, word: Word) -> bool:
    return word.x_gap(value) < 0 and bool(_BLANK.fullmatch(word.text))


def _insert(lines: list[Line], value: Line, box: Box) -> None:
    """Add a value to the line that is level with it, or else after the nearest line above."""
    if line := _beside(value, lines):
        kept = [word for word in line.words if not _fills(box, word)]
        lines[lines.index(line)] = Line(kept + value.words)
        return
    higher = [line for line in lines if line.y < value.y]
    nearest = min(
        higher, key=lambda line: value.y - line.y + _x_distance(line, value), default=None
    )
    lines.insert(lines.index(nearest) + 1 if nearest else 0, value)


def _x_distance(one: Box, other: Box) -> float:
    return max(one.x_gap(other), 0) / 10


def _beside(box: Box, lines: list[Line]) -> Line | None:
    """Return the nearest of the lines that are level with the box. One before it is preferred."""

    def distance(line: Line) -> float:
        gap = max(line.x_gap(box), 0)
        return gap + max(line.top - box.top, 0) + (3 * gap if _is_after(line, box) else 0)

    level = (line for line in lines if line.top < box.bottom and line.bottom > box.top)
    return min(filter(box.is_level_with, level), key=distance, default=None)


def _is_after(line: Line, box: Box) -> bool:
    return (line.x > box.x) != is_mostly_rtl(line.words[0].text)


def _above(box: Box, lines: list[Line]) -> Line | None:
    near = (line for line in lines if 0 < box.top - line.y < MAX_LABEL_GAP + line.height / 2)
    over = (line for line in near if line.x_gap(box) < 0)
    return max(over, key=lambda line: line.y, default=None)


def _below(box: Box, lines: list[Line]) -> Line | None:
    near = (line for line in lines if 0 < line.y - box.bottom < MAX_LABEL_GAP + line.height / 2)
    under = (line for line in near if line.x_gap(box) < 0)
    return min(under, key=lambda line: line.y, default=None)
