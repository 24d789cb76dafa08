"""Finding tables that have a rule between all of their rows and columns."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from splitsecond.attachments.readers.pdf.geometry import Box, Cell, Table, Word, bounds, stack
from splitsecond.attachments.readers.pdf.graphics import MAX_RULE_WIDTH, Graphics

MIN_COLUMN_WIDTH = 10  # A narrower gap with nothing in it is a double rule.
MIN_RULED_SHARE = 0.33


def ruled_tables(words: list[Word], graphics: Graphics) -> Iterator[Table]:
    for horizontals, verticals in _grids(graphics):
        frame = bounds(horizontals + verticals)
        xs = sorted({frame.left, frame.right, *(rule.x for rule in verticals)})
        ys = sorted({frame.top, *(rule.y for rule in horizontals)})
        # The boxes of a diagram meet too, but their sides reach across little of it.
        if sum(rule.height for rule in verticals) < MIN_RULED_SHARE * len(xs) * frame.height:
            continue
        cells = defaultdict(list)
        for word in filter(frame.holds, words):
            # The nearest rules are those of its own cell, even if that is a merged one.
            lefts = (r.x for r in verticals if r.x < word.x and r.top <= word.y <= r.bottom)
            tops = (r.y for r in horizontals if r.y < word.y and r.left <= word.x <= r.right)
            top, left = max(tops, default=frame.top), max(lefts, default=frame.left)
            cells[bisect(ys, top), left].append(word)
        used = {left for _, left in cells}
        spans = [Box(left, 0, right, 0) for left, right in pairwise(xs)]
        columns = [span for span in spans if span.width >= MIN_COLUMN_WIDTH or span.left in used]
        rows = [
            [stack(cells[row, column.left]) for column in columns]
            for row in sorted({row for row, _ in cells})
        ]
        is_table = len(rows) > 1 and any(sum(map(bool, row)) > 1 for row in rows)
        if is_table and not any(map(_lacks_rules, rows)):
            words = [word for word in words if not frame.holds(word)]
            yield Table(rows, columns)


def _grids(graphics: Graphics) -> list[tuple[list[Box], list[Box]]]:
    """Group the rules that meet, into horizontals and verticals. Inner groups come first."""
    grids: list[tuple[set[Box], list[Box]]] = []
    for vertical in graphics.verticals:
        met = {
            rule
            for rule in graphics.horizontals
            if rule.y_gap(vertical) <= MAX_RULE_WIDTH and rule.x_gap(vertical) <= MAX_RULE_WIDTH
        }
        verticals = [vertical]
        for grid in [grid for grid in grids if grid[0] & met]:
            grids.remove(grid)
            met |= grid[0]
            verticals += grid[1]
        grids.append((met, verticals))
    grids.sort(key=lambda grid: bounds(grid[1]).height)
    return [(list(horizontals), verticals) for horizontals, verticals in grids if horizontals]


def _lacks_rules(row: list[Cell]) -> bool:
    """Say whether what the rules enclose is itself several rows or columns."""
    tall = [cell for cell in row if len(cell) > 1]
    if len(tall) > 1 and any(all(line.is_number for line in cell[1:]) for cell in tall[1:]):
        return True
    lines = (line for cell in row for line in cell)
    return any(sum(phrase.is_number for phrase in line.phrases) > 1 for line in lines)
