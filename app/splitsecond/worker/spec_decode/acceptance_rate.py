"""How often a kind of guess has been right, starting from a belief and favouring the recent."""

BELIEF_WEIGHT = 6  # in guesses
FADING = 0.97


class AcceptanceRate:
    def __init__(self, belief: float) -> None:
        self.chance = self._belief = belief
        self._right = self._tried = 0.0

    def note(self, *, was_right: bool) -> None:
        self._right += was_right
        self._tried += 1
        self.fade()

    def fade(self, share: float = FADING) -> None:
        self._right *= share
        self._tried *= share
        self.chance = (self._right + BELIEF_WEIGHT * self._belief) / (self._tried + BELIEF_WEIGHT)
