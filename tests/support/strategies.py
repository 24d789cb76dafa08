"""Hypothesis strategies that mutate a JSON document, or cut a text into pieces."""

import copy
from itertools import cycle

from hypothesis import strategies as st

NUMBERS = [0, 1, -1, 2, 10**6, 10**12, 2**62 - 1, 2**63 - 1]
TEXTS = ["", "<b>", "\0", "a", "stop", "cancelled", "interrupted", "tool_calls", "context"]
DATES = ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "1900-01-01T00:00:00Z"]

# A mutation is a place in the document, a kind of change, and a choice within that kind.
changes = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 7), st.integers(0, 99)), min_size=1, max_size=3
)


def mutated(document, changes):
    document = copy.deepcopy(document)
    for place, kind, choice in changes:
        places = list(_places(document))
        if kind < 3:  # Most of what can go wrong is in the order of events.
            places = [(one, key) for one, key in places if isinstance(one, list)] or places
        holder, key = places[place % len(places)]
        if kind in (0, 7):
            del holder[key]
        elif isinstance(holder, list) and kind < 3:
            _insert_copy(holder, key, holder[choice % len(holder)])
        else:
            holder[key] = _other(holder[key], choice) if kind < 6 else [None, [], "a"][choice % 3]
    return document


def _places(value):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if item is not None:
                yield value, key
                yield from _places(item)


def _insert_copy(items, index, item):
    item = copy.deepcopy(item)
    if isinstance(item, dict) and isinstance(items[index], dict) and "at_ns" in items[index]:
        item["at_ns"] = items[index]["at_ns"]
    items.insert(index, item)


def _other(value, choice):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        options = [*NUMBERS, value + 1, value - 1, 2 * value]
    else:
        options = DATES if str(value).startswith("2026-") else TEXTS
    return options[choice % len(options)]


def sizes(max_size):
    """Return a strategy for the sizes of pieces, which repeat until the input is used up."""
    return st.lists(st.integers(1, max_size), min_size=1, max_size=8)


def cut_up(whole, sizes):
    pieces, start = [], 0
    for size in cycle(sizes):
        if start >= len(whole):
            break
        pieces.append(whole[start : start + size])
        start += size
    return pieces
