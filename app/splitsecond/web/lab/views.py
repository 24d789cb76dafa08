"""A run as HTML for its page, or as a file. Charts are laid out in percent of an SVG."""

import base64
import hashlib
import math
import re
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup

from splitsecond.exports.table import samples_table
from splitsecond.lab.report import Chart, RatioChart, Report, Series, shown, times
from splitsecond.lab.results import INTERVALS, as_json, circumstances, experiment_of, report_of
from splitsecond.lab.run import LabRun
from splitsecond.metrics.intervals import Interval
from splitsecond.protocol.status import Loading
from splitsecond.web.axis import Axis
from splitsecond.web.templating import Templates, asset_folder

MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "html": "text/html"}
_STYLES = ("theme", "base", "chart", "lab")
# A ratio's scale is logarithmic, so half and double are equally far from the middle.
_REACHES = (1.1, 1.25, 1.5, 2, 4, 10, 100, 1000)

Place = tuple[float, float]


@dataclass(frozen=True)
class Plot:
    chart: Chart
    across: Axis
    up: Axis

    @classmethod
    def of(cls, chart: Chart) -> "Plot":
        points = [point for series in chart.series for point in (*series.dots, *series.line)]
        max_x, max_y = (max((point[n] for point in points), default=0) for n in (0, 1))
        return cls(chart, Axis.reaching(max(max_x, 4)), Axis.reaching(max_y))

    def place(self, x: float, y: float) -> Place:
        return round(100 * self.across.share(x), 2), round(100 - 100 * self.up.share(y), 2)

    def segments(self, series: Series) -> list[tuple[Place, Place]]:
        return list(pairwise(self.place(*point) for point in series.line))


@dataclass(frozen=True)
class Forest:
    """A forest plot of ratios. Its scale runs from 1 / `reach` to `reach`."""

    chart: RatioChart
    reach: float

    @classmethod
    def of(cls, chart: RatioChart) -> "Forest":
        """Choose a scale that holds every ratio. A wider interval runs off its edge."""
        values = [ratio.value for ratio in chart.ratios.values() if ratio]
        furthest = 1.08 * max((max(value, 1 / value) for value in values), default=1)
        return cls(chart, next((reach for reach in _REACHES if reach >= furthest), furthest))

    def place(self, ratio: float) -> float:
        within = min(max(ratio, 1 / self.reach), self.reach)
        return round(50 + 50 * math.log(within, self.reach), 2)

    def span(self, ratio: Interval) -> list[float]:
        return [self.place(bound) for bound in ratio.margin or (ratio.value, ratio.value)]


def drawn_report(templates: Templates, report: Report) -> Markup:
    return templates.render(
        "lab/report",
        report=report,
        plots=[Plot.of(chart) for chart in report.charts],
        forests=[Forest.of(chart) for chart in report.ratio_charts],
        times=times,
        shown=shown,
        intervals=INTERVALS,
    )


def run_parts(templates: Templates, run: LabRun, progress: Loading | None) -> dict[str, Markup]:
    """Render the parts of a run's page that change, keyed by element id."""
    results = drawn_report(templates, report_of(run))
    return {
        "run-state": templates.render("lab/state", run=run, progress=progress),
        "run-tools": templates.render("lab/tools", run=run, progress=progress),
        "run-results": templates.render("lab/results", results=results, facts=circumstances(run)),
    }


def standalone_report(templates: Templates, run: LabRun) -> str:
    """Render a run as one file with its styles inline. It uses the reader's own fonts."""
    folder = asset_folder("static") / "styles"
    sheets = ((folder / f"{name}.css").read_text("utf-8") for name in _STYLES)
    styles = Markup(re.sub(r"@font-face {.*?}\s*", "", "\n".join(sheets), flags=re.DOTALL))
    digest = base64.b64encode(hashlib.sha256(styles.encode()).digest()).decode()
    parts = run_parts(templates, run, None)
    experiment = experiment_of(run)
    return templates.render(
        "lab/standalone", run=run, experiment=experiment, parts=parts, styles=styles, digest=digest
    )


def exported(templates: Templates, run: LabRun, suffix: str) -> bytes:
    """Return a run as a file with one of the suffixes in `MEDIA_TYPES`."""
    if suffix == "json":
        return as_json(run)
    return (samples_table(run) if suffix == "csv" else standalone_report(templates, run)).encode()
