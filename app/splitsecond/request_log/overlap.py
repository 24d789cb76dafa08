"""Finding the runs of tokens that two prompts share after their first difference.

As in rsync, one prompt is cut into blocks, which are looked for at every offset of the other.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TypeAlias

from splitsecond.protocol.tokens import common_prefix_length

MIN_RUN = 32  # A shorter run is often mere markup, or the fixed part of a log's lines.
BLOCK = MIN_RUN // 2  # Any such run holds a whole block.
LONG_BLOCK = 64  # Long runs are matched first, or a phrase that recurs would break them up.
MAX_SKIPPED = 40

TokenArray: TypeAlias = "array[int]"


def block_hashes(tokens: TokenArray, start: int = 0, step: int = BLOCK) -> Iterator[int]:
    """Hash the block that begins at every `step`th token."""
    starts = range(start, len(tokens) - BLOCK + 1, step)
    return (hash(tokens[index : index + BLOCK].tobytes()) for index in starts)


class _Side:
    """One prompt, and which of its tokens are matched."""

    def __init__(self, tokens: TokenArray, start: int) -> None:
        self.tokens = tokens
        # The last mark stops a run at either end, since it is also the item before the first.
        self.is_matched = bytearray(b"\1" * start + b"\0" * (len(tokens) - start) + b"\1")

    def next_block(self, start: int, size: int) -> int:
        """Return where the next block of unmatched tokens begins, or -1."""
        return self.is_matched.find(bytes(size), start)

    def block(self, start: int, size: int) -> bytes:
        return self.tokens[start : start + size].tobytes()

    def unmatched_from(self, start: int) -> memoryview:
        return memoryview(self.tokens)[start : self.is_matched.find(1, start)]

    def match(self, start: int, length: int) -> None:
        self.is_matched[start : start + length] = b"\1" * length


def repeated_runs(old: TokenArray, new: TokenArray, start: int) -> list[range]:
    """Return the runs of `new` that `old` has too, in any order. Both are read from `start`.

    Each old token is matched once, so new text that merely repeats old text is not counted.
    """
    sides = _Side(old, start), _Side(new, start)
    runs = [*_nearest_run(*sides, start), *_runs(*sides, LONG_BLOCK), *_runs(*sides, BLOCK)]
    return sorted((run for run in runs if len(run) >= MIN_RUN), key=lambda run: run.start)


def _nearest_run(old: _Side, new: _Side, start: int) -> Iterator[range]:
    """Match what directly follows a small edit. In text that repeats itself, blocks could slip."""
    for skipped in range(MAX_SKIPPED):
        for place in range(start, start + skipped + 1):
            index = 2 * start + skipped - place
            has_room = place + LONG_BLOCK <= len(old.tokens)
            if has_room and old.block(place, LONG_BLOCK) == new.block(index, LONG_BLOCK):
                yield _match_around(old, new, place, index)
                return


def _runs(old: _Side, new: _Side, size: int) -> Iterator[range]:
    places: dict[bytes, deque[int]] = defaultdict(deque)
    place = -size
    while (place := old.next_block(place + size, size)) >= 0:
        places[old.block(place, size)].append(place)
    index = 0
    while places and (index := new.next_block(index, size)) >= 0:
        if not (candidates := places.get(new.block(index, size))):
            index += 1
        elif not any(old.is_matched[(place := candidates.popleft()) : place + size]):
            yield _match_around(old, new, place, index)


def _match_around(old: _Side, new: _Side, place: int, index: int) -> range:
    while not (old.is_matched[place - 1] or new.is_matched[index - 1]):
        if old.tokens[place - 1] != new.tokens[index - 1]:
            break
        place -= 1
        index -= 1
    length = common_prefix_length(old.unmatched_from(place), new.unmatched_from(index))
    old.match(place, length)
    new.match(index, length)
    return range(index, index + length)
