"""A bound on parsing a block that cannot be cut, which costs its length squared.

Each character that arrives pays for parsing a few, and a long block waits until it is paid for.
"""

import re

from splitsecond.web.markdown.cuts import UNDECIDED_CHARACTERS
from splitsecond.web.markdown.open_tail import OpenTail

FREE_CHARACTERS = 2_000
PARSED_PER_CHARACTER = 20

_NEXT_BLOCK = re.compile(rf"\n\n\S(?:.{{{UNDECIDED_CHARACTERS}}}|.*\n.*\n)")


class Budget:
    def __init__(self) -> None:
        self._paid_for = 0

    def earn(self, text: str) -> None:
        self._paid_for += PARSED_PER_CHARACTER * len(text)

    def allows(self, text: str) -> bool:
        """Once the block seems to be over, one parse may be owed: what follows must not wait."""
        if _cost_of(text) <= max(0, self._paid_for):
            return True
        return self._paid_for >= 0 and bool(_NEXT_BLOCK.search(text[-FREE_CHARACTERS:]))

    def spend_on(self, draft: OpenTail) -> None:
        self._paid_for -= _cost_of(draft.text)


def _cost_of(text: str) -> int:
    return len(text) if len(text) > FREE_CHARACTERS else 0
