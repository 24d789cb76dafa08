"""A reply's tokens with their logprobs, and the text of a branch from any of them."""

import math
from dataclasses import dataclass

from splitsecond.protocol.tokens import Logprob, TokenLogprobs
from splitsecond.timeline.reasoning import with_opening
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
    opens_reasoning: bool

    @property
    def perplexity(self) -> float:
        chosen = [pick.token.logprob for pick in self.all if not pick.is_forced]
        mean = sum(chosen) / max(1, len(chosen))
        return math.exp(min(-mean, 700))  # A larger exponent would overflow.

    @property
    def least_sure(self) -> int:
        ranks = [(pick.is_forced, pick.token.logprob) for pick in self.all]
        return ranks.index(min(ranks))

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
            text = self.before + b"".join(bytes_of(t) for t in tokens if not t.is_control).decode()
        except UnicodeDecodeError:
            return None
        return with_opening(text) if self.opens_reasoning else text


def picks_of(timeline: Timeline) -> Picks:
    picks: list[TokenLogprobs] = []
    branchable = None
    for emission in timeline.emissions:
        if branchable is None and (emission.call or not emission.picks):
            branchable = len(picks)
        picks += emission.picks or ()
    branchable = len(picks) if branchable is None else branchable
    started = timeline.first.started
    return Picks(
        picks, timeline.branched_text, branchable, bool(started and started.opens_reasoning)
    )
