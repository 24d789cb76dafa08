"""A conversation's first-token time and speed, against how full the context was."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from splitsecond.chat.turn import Turn
from splitsecond.web.axis import Axis


@dataclass(frozen=True)
class ChartPoint:
    turn: Turn
    depth: int  # This is the prompt's length in tokens.
    value: float


@dataclass(frozen=True)
class Scatter:
    points: list[ChartPoint]
    across: Axis
    up: Axis


async def depth_charts(branch: Sequence[Turn]) -> dict[str, Scatter]:
    """Return a chart for each figure that at least one reply has."""
    series: dict[str, list[ChartPoint]] = {"ttft_ms": [], "tokens_per_second": []}
    for turn in branch:
        depth = turn.timeline.first.prompt_tokens
        for key, points in series.items():
            value = getattr(turn.timeline, key) if depth else None
            if depth and value is not None:
                points.append(ChartPoint(turn, depth, value))
        await asyncio.sleep(0)  # Reading a long chat's events takes a while.
    across = Axis.reaching(max((point.depth for point in series["ttft_ms"]), default=0))
    return {
        key: Scatter(points, across, Axis.reaching(max(point.value for point in points)))
        for key, points in series.items()
        if points
    }
