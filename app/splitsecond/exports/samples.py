"""A lab run's samples as CSV: a row for each request."""

from dataclasses import astuple

from splitsecond.exports.table import FIGURE_COLUMNS, UTF8_BOM, csv_line, figure_cells
from splitsecond.lab.run import LabRun

_HEADER = ("run", "lab", "series", "setting", "round", "role", "sent_ms", *FIGURE_COLUMNS, "error")


def samples_table(run: LabRun) -> str:
    rows = (
        (run.id, run.lab, *astuple(s.label), s.sent_ms, *figure_cells(s.metrics), s.error)
        for s in run.samples
    )
    return UTF8_BOM + "".join(map(csv_line, (_HEADER, *rows)))
