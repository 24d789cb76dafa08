"""The limit on a number's digits in JSON. A schema can bound its value, but not its length."""

from splitsecond.worker.backend import TokenMask, Vocabulary

MAX_DIGITS = 20  # A run of this many digits holds any 64-bit number.


class DigitLimit:
    def __init__(self, vocabulary: Vocabulary, so_far: str) -> None:
        self._vocabulary = vocabulary
        self._trailing_digits = 0
        self.add(so_far.encode())

    def add(self, piece: bytes) -> None:
        digits = len(piece) - len(piece.rstrip(b"0123456789"))
        self._trailing_digits = digits + (self._trailing_digits if digits == len(piece) else 0)

    def limited(self, allowed: TokenMask) -> TokenMask:
        """Rule out further digits of a number that runs on, if anything else may follow."""
        if self._trailing_digits < MAX_DIGITS:
            return allowed
        is_in_string = allowed[self._vocabulary.tokenize("x")[-1]]
        if is_in_string:
            return allowed
        others = allowed.copy()
        for token in allowed.nonzero()[0].tolist():
            others[token] = not self._vocabulary.piece(token)[:1].isdigit()
        return others if others.any() else allowed
