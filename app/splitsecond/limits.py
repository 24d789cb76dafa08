"""How much may be sent to a server. Each is far above what people bring, and cheap to check."""

import re

from splitsecond.errors import TooLargeError

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_PROMPT_CHARACTERS = 4_000_000  # of all of a request's messages: a million tokens
MAX_JSON_VALUES = 500_000  # parsed, a value can take thirty times the room that it did

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def require_few_values(json: bytes, what: str) -> None:
    """Without parsing it."""
    if _marks_in(json) > MAX_JSON_VALUES:  # or they are in its strings
        rest, strings = _STRING.subn(b"", json, 2 * MAX_JSON_VALUES)
        if max(strings // 2, _marks_in(rest)) >= MAX_JSON_VALUES:
            raise TooLargeError(f"{what} has more than {MAX_JSON_VALUES:,} values.")


def require_short(characters: int, limit: int, what: str) -> None:
    if characters > limit:
        raise TooLargeError(
            f"{what} is {characters:,} characters, and the limit is {limit:,}. Shorten it."
        )


def _marks_in(json: bytes) -> int:
    """One comes before each value."""
    return sum(map(json.count, (b",", b"[", b"{")))
