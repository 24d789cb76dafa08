"""A ladder's unseen prompts reported as a fixed cost and a cost per token."""

from statistics import fmean

from splitsecond.lab.experiments.ladder_legs import (
    MIN_FITTED,
    Legs,
    SampleGetter,
    residuals,
    tokens_read,
    ttft_ms,
)
from splitsecond.lab.report import (
    Chart,
    Measure,
    Report,
    ReportTable,
    Series,
    SeriesColour,
    keyed,
    number,
    shown,
)
from splitsecond.lab.run import LabRun, Sample, figures
from splitsecond.metrics import units
from splitsecond.metrics.fitting import Fit
from splitsecond.metrics.intervals import Interval, mean, typical


def _phase(name: str) -> SampleGetter:
    return lambda sample: (sample.metrics.phases_ms or {}).get(name)


def _server_ms(sample: Sample) -> float | None:
    whole, prefill = ttft_ms(sample), _phase("prefill")(sample)
    return whole - prefill if whole and prefill else None


_PARTS: dict[str, tuple[str, SeriesColour, SampleGetter]] = {
    "ttft": ("First token", "whole", ttft_ms),
    "prefill": ("Prefill", "prefill", _phase("prefill")),
    "server": ("The server's share", "waiting", _server_ms),
}


def fitted_report(run: LabRun) -> Report:
    timed = [sample for sample in run.labelled() if ttft_ms(sample) and tokens_read(sample)]
    opening = next((s.metrics.prompt_tokens or 0 for s in run.labelled("ruler")), 0)
    missed = [sample for sample in timed if (sample.metrics.reused_tokens or 0) <= opening]
    by_size = {size: [s for s in missed if s.label.setting == size] for size in run.settings()}
    legs = Legs({size: leg for size, leg in by_size.items() if leg})
    lines = {key: legs.fit(read) for key, (_, _, read) in _PARTS.items()}
    is_checked = all(sample.metrics.reused_tokens is not None for sample in timed)

    report = Report(charts=[_chart(legs, lines)])
    report.results = _terms(line := lines["ttft"]) | {
        "fits": {key: part and _terms(part) for key, part in lines.items()},
        "line_fits": None,
        "cache_hits": len(timed) - len(missed) if is_checked else None,
    }
    if line:
        _add_lines(report, lines)
        _add_judgement(report, legs, line, is_final=run.state == "done")
    _add_legs(report, legs, line)
    if timed:
        report.findings.append(_cache_finding(len(timed), len(missed), is_checked=is_checked))
    return report


def _terms(line: Fit | None) -> dict[str, object]:
    fixed, per_token = (line.term(power) if line else None for power in (0, 1))
    return keyed("fixed_ms", fixed) | keyed("per_token_ms", per_token)


def _add_judgement(report: Report, legs: Legs, line: Fit, *, is_final: bool) -> None:
    """Where the line bends, the fixed cost that is shown by phase is the curve's."""
    curve, is_bent = legs.fit(ttft_ms, degree=2), is_final and legs.bends(line)
    degree = 2 if is_bent else 1
    report.results["fixed_ms_by_phase"] = {
        name: term.value for name, term in _by_phase(legs, 1).items()
    }
    report.results["curve"] = curve and {
        **_terms(curve),
        **keyed("per_token_squared_ms", curve.term(2)),
        "fixed_ms_by_phase": {name: term.value for name, term in _by_phase(legs, 2).items()},
    }
    rows = [[name, shown(term)] for name, term in _by_phase(legs, degree).items()]
    note = f"They add up to the fixed cost of the {'curve' if is_bent else 'line'}."
    report.tables.append(ReportTable("The fixed cost, by phase", ["Phase", "ms"], rows, note))
    if not is_final:
        return
    report.results["line_fits"] = fits = not (is_bent or legs.has_stray(line))
    report.findings += _findings(line, curve if is_bent else None, fits=fits)
    if server := legs.fit(_server_ms, degree):
        fixed = shown(server.term(0), unit=" ms")
        report.findings.append(f"The part of that fixed cost outside prefill is {fixed}.")
    for name, own in (("line", line), ("curve", curve if is_bent else None)):
        if own:
            report.headlines[f"The {name}'s fixed cost, ms"] = shown(own.term(0))
            report.headlines[f"The {name}'s cost per token, ms"] = shown(own.term(1))


def _by_phase(legs: Legs, degree: int) -> dict[str, Interval]:
    samples = [sample for leg in legs.fitted.values() for sample in leg]
    names = [n for n in samples[0].metrics.phases_ms or {} if any(map(_phase(n), samples))]
    return {name: part.term(0) for name in names if (part := legs.fit(_phase(name), degree))}


def _findings(line: Fit, bent: Fit | None, *, fits: bool) -> list[str]:
    terms = f"{shown(line.term(0), unit=' ms')} + {shown(line.term(1), unit=' ms')} a token"
    if fits:
        return [f"First token = {terms}. A line fits, as far as the noise can tell."]
    findings = [f"A line does not fit. The nearest is {terms}, and its first term is no real cost."]
    if bent:
        how = (
            "costs more the deeper it lies, as attention makes it"
            if bent.coefficients[2] > 0
            else "costs less in a longer prompt"
        )
        added = number(2000 * bent.coefficients[2])
        findings.append(
            f"A token {how}. A curve gives a fixed cost of {shown(bent.term(0), unit=' ms')}, and "
            f"{shown(bent.term(1), unit=' ms')} a token, "
            f"which changes by {added} ms for each 1,000 before it."
        )
    return findings


def _cache_finding(timed: int, missed: int, *, is_checked: bool) -> str:
    if not is_checked:
        return "The server does not report its cache, so it is unknown whether each prompt missed."
    if timed > missed:
        return f"{timed - missed} of {timed} salted prompts hit a cache even so, and are left out."
    return f"All {timed} salted prompts missed the cache, beyond the template's opening."


def _add_lines(report: Report, lines: dict[str, Fit | None]) -> None:
    rows = [
        [_PARTS[key][0], *(shown(line.term(power) if line else None) for power in (0, 1))]
        for key, line in lines.items()
    ]
    note = f"Over legs of {MIN_FITTED} tokens or more. The server's share is all but prefill."
    report.tables.append(ReportTable("The lines", ["", "Fixed, ms", "Per token, ms"], rows, note))


def _add_legs(report: Report, legs: Legs, line: Fit | None) -> None:
    rows, results = [], []
    for size, leg in legs.by_size.items():
        tokens, ttft = fmean(map(tokens_read, leg)), typical(figures(leg, "ttft_ms"))
        residual = mean(residuals(leg, line)) if line else None
        name = f"{size:,}{'' if size in legs.fitted else ', not fitted'}"
        rows.append([name, str(len(leg)), str(units.count(tokens)), shown(ttft), shown(residual)])
        facts = {"size": size, "tokens": tokens, "is_fitted": size in legs.fitted}
        report.measures[f"First token at {size:,} tokens"] = Measure("ms", figures(leg, "ttft_ms"))
        results.append(facts | keyed("ttft_ms", ttft) | keyed("residual_ms", residual))
    report.results["legs"] = results
    header = ["Leg", "Samples", "Tokens read", "First token, ms", "Less the line, ms"]
    report.tables.append(ReportTable("The legs", header, rows))


def _chart(legs: Legs, lines: dict[str, Fit | None]) -> Chart:
    samples = [sample for leg in legs.by_size.values() for sample in leg]
    ends = (MIN_FITTED, max(map(tokens_read, samples), default=0))
    series = [
        Series(
            name,
            colour,
            dots=[
                (tokens_read(sample), ms) for sample in samples if (ms := read(sample)) is not None
            ],
            line=[(n, line.at(n)) for n in ends] if (line := lines[key]) else [],
        )
        for key, (name, colour, read) in _PARTS.items()
    ]
    return Chart("The wait, in ms", "Prompt tokens read", series)
