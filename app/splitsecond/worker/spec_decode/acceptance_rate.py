"""The acceptance rate of drafted tokens. It starts from a prior and favours recent results."""

PRIOR_WEIGHT = 6  # The prior counts as much as this many tokens.
DECAY = 0.97


class AcceptanceRate:
    def __init__(self, prior: float) -> None:
        self.chance = self._prior = prior
        self._accepted = self._proposed = 0.0

    def record(self, *, is_accepted: bool) -> None:
        if is_accepted:
            self._accepted += 1
        self._proposed += 1
        self.decay()

    def decay(self, factor: float = DECAY) -> None:
        self._accepted *= factor
        self._proposed *= factor
        self.chance = (self._accepted + PRIOR_WEIGHT * self._prior) / (
            self._proposed + PRIOR_WEIGHT
        )
