"""A clock that moves only when it is told to."""

MS = 1_000_000
T0 = 5_000 * MS


class ManualClock:
    def __init__(self) -> None:
        self.ns = T0

    def __call__(self) -> int:
        return self.ns

    def advance(self, ms: float) -> None:
        self.ns += round(ms * MS)
