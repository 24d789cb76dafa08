"""Ending a number that would run on. A schema can bound its value, but not its digits."""

from splitsecond.worker.backend import TokenMask, Vocabulary

MAX_DIGITS = 20  # in a row: enough for any 64-bit number


class DigitCap:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._digits = 0

    def add(self, piece: bytes) -> None:
        ending = len(piece) - len(piece.rstrip(b"0123456789"))
        self._digits = ending + (self._digits if ending == len(piece) else 0)

    def capped(self, allowed: TokenMask) -> TokenMask:
        """Not in free text, which could go on with a letter, nor where only a digit can follow."""
        if self._digits < MAX_DIGITS or allowed[self._vocabulary.tokenize("x")[-1]]:
            return allowed
        others = allowed.copy()
        for token in allowed.nonzero()[0].tolist():
            others[token] = not self._vocabulary.piece(token)[:1].isdigit()
        return others if others.any() else allowed
