"""Our server against another, from one HTTP client. The two take turns to go first in a pair."""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import Field

from splitsecond.errors import PlainError
from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.experiment import Experiment, ServerAddress, some_of
from splitsecond.lab.experiments.workloads import (
    ENDED_EARLY,
    MAX_TOKENS,
    WORKLOADS,
    Figure,
    WorkloadContext,
    new_long_chat,
)
from splitsecond.lab.report import (
    RatioChart,
    Report,
    estimate,
    keyed,
    shown,
    times,
    verdict,
)
from splitsecond.lab.run import MAX_COUNTS_APART, OURS, SIZING, THEIRS, Label, LabRun, Sample, pairs
from splitsecond.lab.texts import Texts
from splitsecond.metrics.intervals import CONFIDENCE, is_significant, paired_ratio, typical
from splitsecond.metrics.units import UNKNOWN

_OPENINGS = {
    "faster": "We are faster at",
    "slower": "We are slower at",
    "within noise": "Within noise",
}


class Versus(Experiment):
    name = "versus"
    question = "Is another server faster, and at what?"

    url: ServerAddress = Field(title="The other server's address")
    their_model: str | None = Field(None, title="Its model, if it has several")
    pairs: int = Field(10, ge=2, le=1000, multiple_of=2, title="Pairs")
    workloads: Annotated[tuple[str, ...], some_of(WORKLOADS)] = Field(
        tuple(WORKLOADS), title="Workloads", min_length=1
    )

    async def measure(self, ctx: ExperimentContext) -> None:
        other_server = ctx.launcher.other_server(self.url, self.their_model)
        theirs = await ctx.open_client(THEIRS, other_server)
        theirs.require_room(MAX_TOKENS)
        ours = await ctx.open_client(OURS, ctx.launcher.own_server())
        ours.require_room(MAX_TOKENS)
        sides = {OURS: ours, THEIRS: theirs}
        for name in self.workloads:
            for side, client in sides.items():
                with self._skipping_on_error(ctx.run, Label(side, name)):
                    client.require_room(WORKLOADS[name].context)
        seed = ctx.rng.getrandbits(64)
        # Our sizer serves both sides. Theirs is measured only to reveal a different tokenizer.
        sizer = await ours.measure_sizer(Texts(random.Random(seed)), OURS)
        await theirs.measure_sizer(Texts(random.Random(seed)), THEIRS)
        long_chat = new_long_chat(ctx.texts, sizer)
        steps = [(pair, name) for pair in range(self.pairs) for name in self._started(ctx.run)]
        for done, (pair, name) in enumerate(steps):
            await ctx.report_progress(done, len(steps))
            seed = ctx.rng.getrandbits(64)
            for side in (THEIRS, OURS) if pair % 2 else (OURS, THEIRS):
                if name in ctx.run.not_started:
                    break
                await ctx.cool_down()
                texts = Texts(random.Random(seed))
                label = Label(side, name, pair)
                with self._skipping_on_error(ctx.run, label):
                    await WORKLOADS[name].run(
                        WorkloadContext(sides[side], label, texts, sizer, long_chat, ctx.cool_down)
                    )

    @contextmanager
    def _skipping_on_error(self, run: LabRun, label: Label) -> Iterator[None]:
        """Skip a workload that a server cannot even begin, unless no other is left."""
        try:
            yield
        except PlainError as error:
            name = str(label.setting)
            if label.round or self._started(run) == [name]:
                raise
            server = "our server" if label.series == OURS else "the other server"
            run.not_started.setdefault(name, f"On {server}: {error}")

    def _started(self, run: LabRun) -> list[str]:
        return [name for name in self.workloads if name not in run.not_started]

    def report(self, run: LabRun) -> Report:
        report = Report(results={"workloads": {}})
        rows, ratios = [], {}
        started = self._started(run)
        verdict_count = sum(len(WORKLOADS[name].figures) for name in started)
        confidence = 1 - (1 - CONFIDENCE) / max(1, verdict_count)
        for name in started:
            for key, figure in WORKLOADS[name].figures.items():
                values = {side: self._values(run, name, side, figure) for side in (OURS, THEIRS)}
                both = pairs(values[OURS], values[THEIRS])
                ours, theirs = (typical([pair[side] for pair in both]) for side in (0, 1))
                ratios[figure.title] = ratio = paired_ratio(both)
                strict = paired_ratio(both, confidence)
                real = strict is not None and is_significant(strict)
                outcome = verdict(ratio, figure.unit, is_real=real, is_final=run.state == "done")
                cells = [estimate(ours), estimate(theirs), shown(ratio, times), outcome or UNKNOWN]
                rows.append([f"{figure.title}, {figure.unit}", *cells])
                report.results["workloads"][key] = {
                    "unit": figure.unit,
                    "pairs": len(both),
                    **keyed(OURS, ours),
                    **keyed(THEIRS, theirs),
                    **keyed("ratio", ratio),
                    "verdict": outcome,
                }
                for side, own in values.items():
                    report.add_measure(f"{figure.title}, {side}", figure.unit, own.values())
        header = ["Workload", "Ours", "Theirs", "Ours ÷ theirs", "We are"]
        note = (
            f"{self.pairs} pairs, each with other texts. A verdict needs {confidence:.1%}, "
            f"so that all of them hold together at {CONFIDENCE:.0%}."
        )
        report.add_table("The workloads", header, rows, note)
        title = "Ours ÷ theirs: less is better for a time, more for a speed"
        report.ratio_charts.append(RatioChart(title, ratios))
        report.findings = _findings(run, report.results["workloads"])
        report.findings += _omissions(run, started)
        return report

    def _values(self, run: LabRun, name: str, side: str, figure: Figure) -> dict[int, float]:
        samples = run.labelled(figure.role, series=side, setting=name)
        spoilt = {s.label.round for s in _spoilt(run, name)}
        sound = set(range(self.pairs)) - spoilt
        for flaw in figure.flaws:
            checked = run.labelled(flaw.role, series=side, setting=name)
            sound &= {sample.label.round for sample in checked if not flaw.is_in(sample)}
        values = {}
        for pair in sorted(sound):
            own = [sample for sample in samples if sample.label.round == pair]
            value = figure.read(own) if own else None
            if value:
                values[pair] = value
        return values


def _spoilt(run: LabRun, name: str) -> list[Sample]:
    tokens = WORKLOADS[name].tokens
    return [s for s in run.labelled(setting=name) if s.error or s.fell_short(tokens)]


def _omissions(run: LabRun, started: list[str]) -> Iterator[str]:
    left_out = defaultdict(list)
    for name in started:
        if _spoilt(run, name):
            left_out[ENDED_EARLY].append(name)
        for key, figure in WORKLOADS[name].figures.items():
            for flaw in figure.flaws:
                if any(map(flaw.is_in, run.labelled(flaw.role, setting=name))):
                    left_out[flaw.description].append(key)
    for description, names in left_out.items():
        yield f"Pairs with {description} are left out of {', '.join(names)}."
    for name, reason in run.not_started.items():
        yield f"The {name} workload was skipped. {reason}"


def _findings(run: LabRun, results: dict[str, dict[str, object]]) -> list[str]:
    findings = []
    for outcome, opening in _OPENINGS.items():
        if names := [name for name, result in results.items() if result["verdict"] == outcome]:
            findings.append(f"{opening}: {', '.join(names)}.")
    counts = [
        [s.metrics.prompt_tokens or 0 for s in run.labelled(SIZING, series=side)]
        for side in (OURS, THEIRS)
    ]
    if any(abs(a - b) > MAX_COUNTS_APART * a for a, b in zip(*counts, strict=False)):
        findings.append(
            "The two count the same prompts differently, so their models or templates differ."
        )
    return findings
