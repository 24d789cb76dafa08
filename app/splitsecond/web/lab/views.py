"""A run as HTML: live on its page, and as one file that needs nothing else."""

import base64
import hashlib
import re

from markupsafe import Markup

from splitsecond.lab.report import Report, shown, times
from splitsecond.lab.results import INTERVALS, circumstances, experiment_of, report_of
from splitsecond.lab.run import LabRun
from splitsecond.protocol.status import Loading
from splitsecond.web.assets import asset_folder
from splitsecond.web.lab.charts import Forest, Plot
from splitsecond.web.templating import Templates

_STYLES = ("theme", "base", "chart", "lab")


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
    """By element id."""
    results = drawn_report(templates, report_of(run))
    return {
        "run-state": templates.render("lab/state", run=run, progress=progress),
        "run-tools": templates.render("lab/tools", run=run, progress=progress),
        "run-results": templates.render("lab/results", results=results, facts=circumstances(run)),
    }


def standalone_report(templates: Templates, run: LabRun) -> str:
    """It uses the reader's own fonts."""
    sheets = (
        (asset_folder("static") / "styles" / f"{name}.css").read_text("utf-8") for name in _STYLES
    )
    styles = Markup(re.sub(r"@font-face {.*?}\s*", "", "\n".join(sheets), flags=re.DOTALL))
    digest = base64.b64encode(hashlib.sha256(styles.encode()).digest()).decode()
    parts = run_parts(templates, run, None)
    return templates.render(
        "lab/standalone",
        run=run,
        plan=experiment_of(run),
        parts=parts,
        styles=styles,
        digest=digest,
    )
