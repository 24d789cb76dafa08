"""A clock that moves only when it is told to."""

MS = 1_000_000
T0 = 5_000 * MS


class ManualClock:
    def __init__(self):
        self.ns = T0

    def __call__(self):
        return self.ns

    def advance(self, ms):
        self.ns += round(ms * MS)
