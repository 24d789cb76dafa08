"""The limits on what a server accepts. Each is far above normal use, and cheap to check."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from splitsecond.errors import PlainError, TooLargeError
from splitsecond.protocol.request import Request

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_PROMPT_CHARACTERS = 4_000_000  # All of a request's messages may have a million tokens.
MAX_JSON_VALUES = 500_000  # A parsed value can take thirty times the memory of its text.

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class QueueFullError(PlainError):
    pass


@dataclass(frozen=True)
class Capacity:
    """The limit on open requests. `open_requests` is a live view of the monitor's."""

    max_requests: int
    open_requests: Collection[Request]

    def require_room(self, requests: Sequence[Request]) -> None:
        """Raise unless all of one caller's requests fit. Submit them before the next `await`."""
        count = len(self.open_requests)
        if count + len(requests) > self.max_requests + self._headroom(requests[0]):
            raise QueueFullError(f"The queue is full, with {count} requests. Try again soon.")

    def _headroom(self, request: Request) -> int:
        """Return how far past the limit a caller may go. Programs leave room for pages."""
        users = {other.user for other in self.open_requests if other.client == request.client}
        if request.user in users:
            return 0
        eighth = math.ceil(self.max_requests / 8)
        if users:  # One program can name any number of users, and must not lock out the others.
            return eighth
        return 4 * eighth if request.is_from_page else 2 * eighth


def require_few_values(json: bytes, what: str) -> None:
    """Raise if a JSON document has too many values, without parsing it."""
    if _marks_in(json) > MAX_JSON_VALUES:  # The marks may be inside strings.
        rest, strings = _STRING.subn(b"", json, 2 * MAX_JSON_VALUES)
        if max(strings // 2, _marks_in(rest)) >= MAX_JSON_VALUES:
            raise TooLargeError(f"{what} has more than {MAX_JSON_VALUES:,} values.")


def require_short(characters: int, limit: int, what: str) -> None:
    if characters > limit:
        raise TooLargeError(
            f"{what} is {characters:,} characters, and the limit is {limit:,}. Shorten it."
        )


def _marks_in(json: bytes) -> int:
    """Count the commas and opening brackets, one of which comes before each value."""
    return sum(map(json.count, (b",", b"[", b"{")))
