"""Prompt lookup: text that has come before is guessed to go on as it did then.

A guess costs nothing until it is checked, so the odds are learnt from every one, used or not.
"""

from splitsecond.worker.spec_decode.acceptance_rate import AcceptanceRate
from splitsecond.worker.spec_decode.speculative_decoder import Proposal
from splitsecond.worker.spec_decode.step_costs import SIZES

# By the tokens that have matched so far: the chance that the next does too.
_BELIEFS = {3: 0.45, 5: 0.6, 8: 0.8, 12: 0.9, 20: 0.95}
_LENGTHS = sorted(_BELIEFS)
_MAX_GUESS = SIZES[-1] - 1


class NgramProposer:
    def __init__(self) -> None:
        self._text = ""  # a character for each token, so that searching is done in C
        acceptance_rate = {length: AcceptanceRate(belief) for length, belief in _BELIEFS.items()}
        self._odds = [
            acceptance_rate[max(length for length in _LENGTHS if length <= matched)]
            for matched in range(_LENGTHS[0], _LENGTHS[-1] + _MAX_GUESS)
        ]
        self._first = self._matched = 0
        self._guess: list[int] = []

    def offer(self, tokens: list[int], *, is_alone: bool) -> Proposal | None:
        new = tokens[len(self._text) :]
        for acceptance_rate, guessed, token in zip(
            self._odds_ahead(), self._guess, new, strict=False
        ):
            acceptance_rate.note(was_right=guessed == token)
            if guessed != token:
                break
        self._text += "".join(map(chr, new))
        matched, end = self._longest_match()
        # Only the reply's own part of a match shows that the model is copying: a template repeats.
        self._first = self._first or len(tokens)
        self._matched = min(matched, len(tokens) - self._first + _LENGTHS[0])
        # A match that runs into the present is a loop, and comes round again.
        period = tokens[end : end + _MAX_GUESS] if self._matched else []
        self._guess = (period * _MAX_GUESS)[:_MAX_GUESS]
        return (
            Proposal([acceptance_rate.chance for acceptance_rate in self._odds_ahead()])
            if self._guess
            else None
        )

    def guess(self, tokens: list[int], count: int) -> list[int]:
        return self._guess[:count]

    def _odds_ahead(self) -> list[AcceptanceRate]:
        first = self._matched - _LENGTHS[0]
        return self._odds[first : first + len(self._guess)]

    def _longest_match(self) -> tuple[int, int]:
        """Its length, and where the latest earlier one of that length ends."""
        text, matched, end = self._text, 0, len(self._text) - 1
        while matched < _LENGTHS[-1]:
            length = max(matched + 1, _LENGTHS[0])
            if length > len(text) or (start := text.rfind(text[-length:], 0, end)) < 0:
                break
            matched, end = length, start + length
        return matched, end
