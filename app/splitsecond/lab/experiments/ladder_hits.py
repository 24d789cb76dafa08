"""A ladder's repeated prompts: how often the cache has them, and what that saves."""

from splitsecond.lab.report import (
    Chart,
    Measure,
    Report,
    ReportTable,
    Series,
    SeriesColour,
    keyed,
    shown,
    times,
)
from splitsecond.lab.run import LabRun, Sample, figures
from splitsecond.metrics.figures import is_cache_hit
from splitsecond.metrics.intervals import paired_ratio, typical
from splitsecond.metrics.units import UNKNOWN

FIRST = "first time"


def hits_report(run: LabRun) -> Report:
    report, rows, legs = Report(), [], []
    for size in run.settings():
        firsts, repeats = run.labelled(FIRST, setting=size), run.labelled(setting=size)
        waits = [
            (a.metrics.ttft_ms, b.metrics.ttft_ms) for a, b in zip(repeats, firsts, strict=False)
        ]
        ratio = paired_ratio([(again, first) for again, first in waits if again and first])
        first, again = (typical(figures(samples, "ttft_ms")) for samples in (firsts, repeats))
        hits = _hits(repeats)
        share = UNKNOWN if hits is None else f"{hits} of {len(repeats)}"
        rows.append([f"{size:,}", share, shown(first), shown(again), shown(ratio, times)])
        figured = keyed("first_ttft_ms", first) | keyed("ttft_ms", again) | keyed("ratio", ratio)
        legs.append({"size": size, "cache_hits": hits} | figured)
        name = f"First token at {size:,} tokens"
        report.measures[name] = Measure("ms", figures(firsts, "ttft_ms"))
        report.measures[f"{name}, repeated"] = Measure("ms", figures(repeats, "ttft_ms"))
    repeats = run.labelled()
    report.results = {"cache_hits": (hits := _hits(repeats)), "legs": legs}
    if hits is None:
        report.findings.append("The server does not report its cache, so only the times can tell.")
    elif repeats:
        report.findings.append(f"{hits} of {len(repeats)} repeated prompts hit the cache.")
    header = ["Leg", "Hits", "First time, ms", "Repeated, ms", "Repeated ÷ first"]
    note = "A hit is a prompt of which the cache held half or more."
    report.tables.append(ReportTable("First token", header, rows, note))
    series = [
        _dots("First time", "prefill", run.labelled(FIRST)),
        _dots("Repeated", "reused", repeats),
    ]
    report.charts.append(Chart("First token, in ms", "Prompt tokens", series))
    return report


def _hits(samples: list[Sample]) -> int | None:
    hits = [is_cache_hit(sample.metrics) for sample in samples]
    return None if None in hits else hits.count(True)


def _dots(name: str, colour: SeriesColour, samples: list[Sample]) -> Series:
    dots = [(sample.metrics.prompt_tokens, sample.metrics.ttft_ms) for sample in samples]
    return Series(name, colour, [(tokens, ms) for tokens, ms in dots if tokens and ms])
