"""What a run found, in a form that the terminal, the page and the exports all draw."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from splitsecond.metrics.intervals import Interval
from splitsecond.metrics.units import UNKNOWN

SeriesColour = Literal["whole", "waiting", "reused", "prefill", "decode"]
Unit = Literal["ms", "tok/s"]


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    colour: SeriesColour
    dots: list[tuple[float, float]] = field(default_factory=list)
    line: list[tuple[float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Chart:
    title: str  # with the unit of what is drawn upwards
    across: str
    series: list[Series]


@dataclass(frozen=True)
class RatioChart:
    title: str
    ratios: dict[str, Interval | None]


@dataclass(frozen=True)
class Measure:
    """Samples of one thing, by which two runs can be compared."""

    unit: Unit
    values: list[float]


@dataclass
class Report:
    findings: list[str] = field(default_factory=list)
    tables: list[ReportTable] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    ratio_charts: list[RatioChart] = field(default_factory=list)
    measures: dict[str, Measure] = field(default_factory=dict)
    headlines: dict[str, str] = field(default_factory=dict)  # to stand beside another run's
    results: dict[str, Any] = field(default_factory=dict)  # for the JSON

    @property
    def has_intervals(self) -> bool:
        return any(" (" in cell for table in self.tables for row in table.rows for cell in row[1:])


def number(value: float | None) -> str:
    """Three significant digits, or all those before the point, and nothing finer than 0.001."""
    if value is None:
        return UNKNOWN
    if abs(value) >= 1e9:
        return f"{value:.0e}"
    decimals = min(3, max(0, 2 - math.floor(math.log10(abs(value))))) if value else 0
    return f"{round(value, decimals) + 0:,.{decimals}f}".replace("-", "−")


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if 0.1 <= ratio < 10 else number(ratio)


def value_of(interval: Interval | None) -> float | None:
    return interval.value if interval else None


def shown(interval: Interval | None, form: Callable[[float], str] = number, unit: str = "") -> str:
    if not interval:
        return UNKNOWN
    margin = interval.margin
    return f"{form(interval.value)}{unit}" + (
        f" ({form(margin[0])} to {form(margin[1])})" if margin else ""
    )


def keyed(key: str, interval: Interval | None) -> dict[str, object]:
    return {key: value_of(interval), f"{key}_interval": interval.margin if interval else None}


def verdict(ratio: Interval | None, unit: Unit, *, is_real: bool, is_final: bool) -> str | None:
    """None is given early: stopping when one looks good would find differences in noise."""
    if not (ratio and ratio.margin and is_final):
        return None
    if not is_real:
        return "within noise"
    return "faster" if (ratio.value < 1) == (unit == "ms") else "slower"
