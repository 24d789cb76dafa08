"""Finding the runs of tokens that two prompts share after their first difference.

As in rsync, one prompt is cut into blocks, which are looked for at every offset of the other.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TypeAlias

from splitsecond.protocol.tokens import common_prefix_length

BLOCK = 8  # A shorter run is often mere markup, or a common phrase.

TokenArray: TypeAlias = "array[int]"


def block_hashes(tokens: TokenArray, start: int = 0, step: int = BLOCK) -> Iterator[int]:
    """Hash the block that begins at every `step`th token."""
    return (_hash_at(tokens, index) for index in range(start, len(tokens) - BLOCK + 1, step))


def repeated_runs(old: TokenArray, new: TokenArray, start: int) -> list[range]:
    """Return the runs of `new` that `old` has too, in any order. Both are read from `start`.

    Each old token is matched once, so new text that merely repeats old text is not counted.
    """
    places: dict[int, deque[int]] = defaultdict(deque)
    for number, block in enumerate(block_hashes(old, start)):
        places[block].append(start + number * BLOCK)
    is_matched = bytearray(len(old) + 1)  # Its last item stops a run at either end of `old`.
    is_matched[:start] = b"\1" * start
    is_matched[-1] = 1
    runs = []
    index = floor = start
    while places and index + BLOCK <= len(new):
        candidates = places.get(_hash_at(new, index))
        if not candidates:
            index += 1
            continue
        place = candidates.popleft()
        if any(is_matched[place : place + BLOCK]):
            continue
        while index > floor and not is_matched[place - 1] and old[place - 1] == new[index - 1]:
            place -= 1
            index -= 1
        length = common_prefix_length(old[place : is_matched.find(1, place)], new[index:])
        is_matched[place : place + length] = b"\1" * length
        runs.append(range(index, index + length))
        index = floor = index + length
    return runs


def _hash_at(tokens: TokenArray, index: int) -> int:
    return hash(tokens[index : index + BLOCK].tobytes())
