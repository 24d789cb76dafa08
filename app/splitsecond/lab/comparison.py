"""Two runs side by side. They were not interleaved, so the machine's drift is in every ratio."""

from splitsecond.lab.report import RatioChart, Report, ReportTable, estimate, shown, times, verdict
from splitsecond.lab.results import circumstances, report_of
from splitsecond.lab.run import LabRun
from splitsecond.metrics.intervals import is_significant, typical, unpaired_ratio
from splitsecond.metrics.units import UNKNOWN

CAVEAT = (
    "The intervals hold the noise within each run, but not how the machine changed between them. "
    "To test a setting, use arms, which interleaves."
)


def compared(first: LabRun, second: LabRun) -> Report:
    report_a, report_b = report_of(first), report_of(second)
    headlines = [
        [name, value, report_b.headlines[name]]
        for name, value in report_a.headlines.items()
        if name in report_b.headlines
    ]
    report = Report(tables=[ReportTable("Results", ["", "A", "B"], headlines)])
    is_final = first.state == second.state == "done"
    rows, ratios = [], {}
    for name, a in report_a.measures.items():
        b = report_b.measures.get(name)
        if not (a.values and b and b.values):
            continue
        title = f"{name}, {a.unit}"
        ratios[title] = ratio = unpaired_ratio(b.values, a.values)
        outcome = verdict(ratio, a.unit, is_real=is_significant(ratio), is_final=is_final)
        means = (estimate(typical(measure.values)) for measure in (a, b))
        rows.append([title, *means, shown(ratio, times), outcome or UNKNOWN])
    if rows:
        report.findings.append(CAVEAT)
        report.tables.append(ReportTable("Figures", ["", "A", "B", "B ÷ A", "B is"], rows))
        report.ratio_charts.append(RatioChart("B ÷ A", dict(ratios)))
    else:
        report.findings.append("These runs measured nothing in common. Each is shown below.")
    return report


def differences(first: LabRun, second: LabRun) -> dict[str, tuple[str, str]]:
    a, b = circumstances(first), circumstances(second)
    return {k: (a.get(k, UNKNOWN), b.get(k, UNKNOWN)) for k in a | b if a.get(k) != b.get(k)}
