"""A reply's tokens with their logprobs, and the text of a branch from any of them."""

import math
from dataclasses import dataclass

from splitsecond.protocol.tokens import Logprob, TokenLogprobs
from splitsecond.timeline.timeline import Timeline


def bytes_of(candidate: Logprob) -> bytes:
    piece = candidate.piece
    return piece.encode() if isinstance(piece, str) else bytes(piece)


def spelling_of(candidate: Logprob) -> str:
    return bytes_of(candidate).decode(errors="backslashreplace")


def probability_of(candidate: Logprob) -> float:
    return math.exp(candidate.logprob)


@dataclass(frozen=True)
class Picks:
    all: list[TokenLogprobs]
    before: str  # The reply was given this text to start with.
    branchable: int  # This many leading tokens are plain text, with none missing between them.

    @property
    def perplexity(self) -> float:
        mean = sum(pick.token.logprob for pick in self.all) / len(self.all)
        return math.exp(min(-mean, 700))  # A larger exponent would overflow.

    @property
    def least_sure(self) -> int:
        return min(range(len(self.all)), key=lambda index: self.all[index].token.logprob)

    def is_forbidden(self, index: int, alternative: int) -> bool:
        return alternative in (self.all[index].forbidden or ())

    def branch_text(self, index: int, alternative: int) -> str | None:
        """Return the text up to and with an alternative token, or None if it is not whole text."""
        if index >= self.branchable or alternative >= len(self.all[index].alternatives):
            return None
        other = self.all[index].alternatives[alternative]
        if other.is_control:
            return None
        tokens = [*(pick.token for pick in self.all[:index]), other]
        try:
            return self.before + b"".join(bytes_of(t) for t in tokens if not t.is_control).decode()
        except UnicodeDecodeError:
            return None


def picks_of(timeline: Timeline) -> Picks:
    picks: list[TokenLogprobs] = []
    branchable = None
    for emission in timeline.emissions:
        if branchable is None and (emission.call or not emission.picks):
            branchable = len(picks)
        picks += emission.picks or ()
    return Picks(picks, timeline.branched_text, len(picks) if branchable is None else branchable)
