"""Why a message was taken back, and what would get it accepted."""

from dataclasses import dataclass

from splitsecond.chat.turn import Turn
from splitsecond.protocol.events import Finished
from splitsecond.protocol.model import NO_PICTURES


@dataclass(frozen=True)
class Trim:
    """A way to make a prompt fit: `leave_out` is the total of turns, and `more` the increase."""

    leave_out: int
    more: int


@dataclass(frozen=True)
class Refusal:
    reason: str
    trim: Trim | None = None
    is_for_pictures: bool = False  # The message would be accepted without its pictures.


def engine_refusal(end: Finished, turn: Turn, left_out: int) -> Refusal:
    return Refusal(end.error or "", _trim(turn, left_out, end.leave_out), end.error == NO_PICTURES)


def _trim(turn: Turn, left_out: int, surplus: int | None) -> Trim | None:
    """Convert the engine's surplus, which counts only answered turns, to a count of all turns."""
    if not surplus:
        return None
    leave_out = turn.remembered(left_out)[surplus - 1].depth + 1
    return Trim(leave_out, leave_out - left_out)
