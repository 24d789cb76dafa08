"""A chart's scale, with round ticks."""

import math
from dataclasses import dataclass

TICKS = 4


@dataclass(frozen=True)
class Axis:
    """An axis starts at zero, so that a small difference looks small."""

    step: float
    steps: int

    @classmethod
    def reaching(cls, max_value: float) -> "Axis":
        min_step = max(max_value, 1) / TICKS
        power = 10 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
        return cls(step, max(1, math.ceil(max_value / step)))

    @property
    def ticks(self) -> list[float]:
        return [self.step * n for n in range(self.steps + 1)]

    def share(self, value: float) -> float:
        return value / (self.step * self.steps)
