"""What the cache costs a miss, from the engine's own timers: too little for a ratio to show."""

from collections.abc import Sequence

from splitsecond.lab.report import Report, ReportTable, keyed, number, shown
from splitsecond.lab.run import LabRun
from splitsecond.metrics.figures import is_cache_hit
from splitsecond.metrics.intervals import mean


def add_cache_cost(report: Report, run: LabRun, series: Sequence[str]) -> None:
    rows = []
    for name in series:
        samples = [sample.metrics for sample in run.labelled(series=name)]
        if not (misses := [figures for figures in samples if not is_cache_hit(figures)]):
            continue
        before = mean([(figures.phases_ms or {}).get("cache", 0) for figures in misses])
        after = mean([figures.after_ms.get("parking", 0) for figures in misses])
        rows.append([name, str(len(misses)), shown(before, number), shown(after, number)])
        report.results["arms"][name] |= keyed("cache_ms", before) | keyed("parking_ms", after)
    header = ["Arm", "Misses", "Before the first token, ms", "Parking after the answer, ms"]
    note = "Means of the cache phase, and of work that no figure of the reply includes."
    report.tables.append(ReportTable("What the cache costs a miss", header, rows, note))
