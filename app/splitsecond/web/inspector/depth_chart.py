"""A conversation's first-token time and speed, against how full the context was."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass

from splitsecond.chat.turn import Turn

TICKS = 4


@dataclass(frozen=True)
class Point:
    turn: Turn
    depth: int  # the prompt's tokens
    value: float


@dataclass(frozen=True)
class Axis:
    """From zero, so that a small difference looks small."""

    step: float
    steps: int

    @classmethod
    def reaching(cls, most: float) -> "Axis":
        least_step = max(most, 1) / TICKS
        power = 10 ** math.floor(math.log10(least_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least_step)
        return cls(step, max(1, math.ceil(most / step)))

    @property
    def ticks(self) -> list[float]:
        return [self.step * n for n in range(self.steps + 1)]

    def share(self, value: float) -> float:
        return value / (self.step * self.steps)


@dataclass(frozen=True)
class Scatter:
    points: list[Point]
    across: Axis
    up: Axis


async def depth_charts(branch: Sequence[Turn]) -> dict[str, Scatter]:
    """By figure. One that no reply has yet is left out."""
    series: dict[str, list[Point]] = {"ttft_ms": [], "tokens_per_second": []}
    for turn in branch:
        started = turn.timeline.first.started
        for key, points in series.items():
            if started and (value := getattr(turn.timeline, key)) is not None:
                points.append(Point(turn, started.prompt_tokens, value))
        await asyncio.sleep(0)  # reading a long chat's events takes a while
    across = Axis.reaching(max((point.depth for point in series["ttft_ms"]), default=0))
    return {
        key: Scatter(points, across, Axis.reaching(max(point.value for point in points)))
        for key, points in series.items()
        if points
    }
