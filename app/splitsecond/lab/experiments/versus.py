"""Us against another server, from one HTTP client, in pairs that alternate in who goes first."""

import random
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from splitsecond.addresses import api_address
from splitsecond.errors import PlainError
from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.experiment import Experiment
from splitsecond.lab.experiments.workloads import (
    LONG_TOKENS,
    REPLY_TOKENS,
    WORKLOADS,
    Figure,
    WorkloadContext,
)
from splitsecond.lab.numbers import listed
from splitsecond.lab.report import (
    Measure,
    RatioChart,
    Report,
    ReportTable,
    keyed,
    number,
    shown,
    times,
    value_of,
    verdict,
)
from splitsecond.lab.run import Label, LabRun, Sample, pairs
from splitsecond.lab.texts import Texts
from splitsecond.metrics.intervals import CONFIDENCE, is_real, paired_ratio, typical
from splitsecond.metrics.units import UNKNOWN

OURS, THEIRS = "ours", "theirs"
MAX_COUNTS_APART = 0.05


class Versus(Experiment):
    name = "versus"
    question = "Is another server faster, and at what?"

    url: str = Field(title="The other server's address")
    their_model: str | None = Field(None, title="Its model, if it has several")
    pairs: int = Field(10, ge=2, le=1000, multiple_of=2, title="Pairs")
    workloads: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(
        tuple(WORKLOADS), title="Workloads", min_length=1
    )

    @field_validator("url")
    @classmethod
    def _without_secrets(cls, url: str) -> str:
        try:
            return str(api_address(url))
        except PlainError as error:
            raise ValueError(str(error).rstrip(".")) from error

    @field_validator("workloads")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in names if name.lower() not in WORKLOADS]:
            raise ValueError(f'"{unknown[0]}" is none of {", ".join(WORKLOADS)}')
        return tuple(dict.fromkeys(map(str.lower, names)))

    async def conduct(self, bench: ExperimentContext) -> None:
        theirs = await bench.open(THEIRS, bench.launcher.other_server(self.url, self.their_model))
        theirs.require_room(LONG_TOKENS + 2 * REPLY_TOKENS)
        sides = {OURS: await bench.open(OURS, bench.launcher.own_server()), THEIRS: theirs}
        sides[OURS].require_room(LONG_TOKENS + 2 * REPLY_TOKENS)
        seed, rulers = bench.dice.getrandbits(64), {}
        for side, probe in sides.items():
            rulers[side] = await probe.ruler(Texts(random.Random(seed)), side)
        turns = [(pair, name) for pair in range(self.pairs) for name in self.workloads]
        for done, (pair, name) in enumerate(turns):
            await bench.advance(done, len(turns))
            seed = bench.dice.getrandbits(64)
            for side in (THEIRS, OURS) if pair % 2 else (OURS, THEIRS):
                await bench.rest()
                texts = Texts(random.Random(seed))
                await WORKLOADS[name].play(
                    WorkloadContext(sides[side], Label(side, name, pair), texts, rulers[OURS])
                )

    def report(self, run: LabRun) -> Report:
        report, rows, ratios = Report(results={"workloads": {}}), [], {}
        each = 1 - (1 - CONFIDENCE) / sum(len(WORKLOADS[name].figures) for name in self.workloads)
        for name in self.workloads:
            for key, figure in WORKLOADS[name].figures.items():
                values = {side: self._values(run, name, side, figure) for side in (OURS, THEIRS)}
                both = pairs(values[OURS], values[THEIRS])
                ours, theirs = (typical([pair[side] for pair in both]) for side in (0, 1))
                ratios[figure.title] = ratio = paired_ratio(both)
                real = (strict := paired_ratio(both, each)) is not None and is_real(strict)
                said = verdict(ratio, figure.unit, is_real=real, is_final=run.state == "done")
                usual = (number(value_of(side)) for side in (ours, theirs))
                rows.append(
                    [f"{figure.title}, {figure.unit}", *usual, shown(ratio, times), said or UNKNOWN]
                )
                report.results["workloads"][key] = {
                    "unit": figure.unit,
                    "pairs": len(both),
                    **keyed(OURS, ours),
                    **keyed(THEIRS, theirs),
                    **keyed("ratio", ratio),
                    "verdict": said,
                }
                for side, own in values.items():
                    report.measures[f"{figure.title}, {side}"] = Measure(
                        figure.unit, list(own.values())
                    )
        header = ["Workload", "Ours", "Theirs", "Ours ÷ theirs", "We are"]
        note = (
            f"{self.pairs} pairs, each with other texts. A verdict needs {each:.1%}, so that all "
            f"of them hold together at {CONFIDENCE:.0%}."
        )
        report.tables.append(ReportTable("The workloads", header, rows, note))
        report.ratio_charts.append(
            RatioChart("Ours ÷ theirs: less is better for a time, more for a speed", ratios)
        )
        report.findings = _findings(run, report.results["workloads"])
        if spoilt := [name for name in self.workloads if _spoilt(run, name)]:
            names = ", ".join(spoilt)
            report.findings.append(f"Pairs with a reply that ended early are left out of {names}.")
        return report

    def _values(self, run: LabRun, name: str, side: str, figure: Figure) -> dict[int, float]:
        samples = run.labelled(figure.role, series=side, setting=name)
        spoilt = {s.label.round for s in _spoilt(run, name)}
        turns = {
            pair: [sample for sample in samples if sample.label.round == pair]
            for pair in range(self.pairs)
            if pair not in spoilt
        }
        return {pair: value for pair, own in turns.items() if own and (value := figure.read(own))}


def _spoilt(run: LabRun, name: str) -> list[Sample]:
    tokens = WORKLOADS[name].tokens
    return [s for s in run.labelled(setting=name) if s.error or s.fell_short(tokens)]


def _findings(run: LabRun, results: dict[str, dict[str, object]]) -> list[str]:
    findings = [
        f"{opening}: {', '.join(names)}."
        for said, opening in (
            ("faster", "We are faster at"),
            ("slower", "We are slower at"),
            ("within noise", "Within noise"),
        )
        if (names := [name for name, result in results.items() if result["verdict"] == said])
    ]
    counts = [
        [s.metrics.prompt_tokens or 0 for s in run.labelled("ruler", series=side)]
        for side in (OURS, THEIRS)
    ]
    if any(abs(a - b) > MAX_COUNTS_APART * a for a, b in zip(*counts, strict=False)):
        findings.append(
            "The two count the same prompts differently, so their models or templates differ."
        )
    return findings
