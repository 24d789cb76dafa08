"""Two runs side by side. They were not interleaved, so the machine's drift is in every ratio."""

from splitsecond.lab.report import (
    RatioChart,
    Report,
    ReportTable,
    number,
    shown,
    times,
    value_of,
    verdict,
)
from splitsecond.lab.results import circumstances, report_of
from splitsecond.lab.run import LabRun
from splitsecond.metrics.intervals import is_real, typical, unpaired_ratio
from splitsecond.metrics.units import UNKNOWN

CAVEAT = (
    "The intervals hold the noise within each run, but not how the machine changed between them. "
    "To test a setting, use arms, which interleaves."
)


def compared(first: LabRun, second: LabRun) -> Report:
    one, other = report_of(first), report_of(second)
    before, after = one.measures, other.measures
    report, rows, ratios = Report(), [], {}
    headlines = [
        [name, said, other.headlines[name]]
        for name, said in one.headlines.items()
        if name in other.headlines
    ]
    report.tables.append(ReportTable("Results", ["", "A", "B"], headlines))
    for name, a in before.items():
        if not (a.values and (b := after.get(name)) and b.values):
            continue
        ratio = unpaired_ratio(b.values, a.values)
        is_final = first.state == second.state == "done"
        said = verdict(ratio, a.unit, is_real=is_real(ratio), is_final=is_final)
        usual = (number(value_of(typical(measure.values))) for measure in (a, b))
        rows.append([f"{name}, {a.unit}", *usual, shown(ratio, times), said or UNKNOWN])
        ratios[f"{name}, {a.unit}"] = ratio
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
