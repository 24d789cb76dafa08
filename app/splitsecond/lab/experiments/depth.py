"""Reading and writing speed, against how many tokens the context already holds."""

from typing import Annotated

from pydantic import Field

from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.experiment import Experiment, Listed, ReplyTokens, RoundsIfAny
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
from splitsecond.lab.run import Label, LabRun, Sample, by_round, pairs
from splitsecond.metrics.intervals import paired_ratio, typical

NEW_TOKENS = 128
DEPTHS = (0, 256, 512, 1024, 2048)
READING, WRITING = "prefill_tokens_per_second", "tokens_per_second"
_RATES: dict[str, tuple[str, SeriesColour]] = {
    READING: ("Reading", "prefill"),
    WRITING: ("Writing", "decode"),
}

Deep = Annotated[int, Field(ge=0, le=2**20)]


class Depth(Experiment):
    name = "depth"
    question = "How much slower are reading and writing deep in a chat?"

    depths: Annotated[tuple[Deep, ...], Listed] = Field(
        DEPTHS, title="Depths, in tokens", min_length=1, max_length=32
    )
    rounds: RoundsIfAny = None
    reply_tokens: ReplyTokens = 32

    async def conduct(self, bench: ExperimentContext) -> None:
        """One story grows. It is read up to each depth untimed, and then a little further."""
        probe, beyond = await bench.default(), NEW_TOKENS + self.reply_tokens
        probe.require_room(min(self.depths) + beyond)
        depths = [
            depth for depth in sorted(set(self.depths)) if probe.holds(round(1.02 * depth) + beyond)
        ]
        depths = depths or [min(self.depths)]
        ruler, texts = await probe.ruler(bench.texts), bench.texts
        async for round_, depth in bench.turns(depths, self.rounds, in_order=True):
            if depth == depths[0]:
                salt, story = texts.salt(), texts.words(ruler.words_for(depths[-1] + NEW_TOKENS))
            if depth:
                start = texts.prompt(story[: ruler.words_for(depth)], salt)
                await probe.ask(Label("", depth, round_, "filling"), start, probe.greedy(1))
            longer = texts.prompt(story[: ruler.words_for(depth + NEW_TOKENS)], salt)
            await probe.ask(Label("", depth, round_), longer, probe.greedy(self.reply_tokens))

    def report(self, run: LabRun) -> Report:
        report, depths = Report(), run.settings()
        rows = [[f"{depth:,}"] for depth in depths]
        results: list[dict[str, object]] = [{"depth": depth} for depth in depths]
        for key, (name, colour) in _RATES.items():
            rates = [by_round(_usable(run, depth, key), key) for depth in depths]
            dots, line = [], []
            for depth, own, row, result in zip(depths, rates, rows, results, strict=True):
                usual = typical(values := list(own.values()))
                row.append(shown(usual))
                result |= keyed(key, usual)
                dots += [(float(depth), value) for value in values]
                line += [(float(depth), usual.value)] if usual else []
                report.measures[f"{name} at {depth:,} deep"] = Measure("tok/s", values)
            series = [Series(name, colour, dots, line)]
            report.charts.append(
                Chart(f"{name}, in tok/s", "Tokens already in the context", series)
            )
            if len(depths) > 1 and (ratio := paired_ratio(pairs(rates[-1], rates[0]))):
                report.findings.append(
                    f"{name} at {depths[-1]:,} tokens deep runs at "
                    f"{shown(ratio, times, '×')} its speed at {depths[0]:,}."
                )
        if cut := [d for d in depths if any(s.was_cut(d) for s in run.labelled(setting=d))]:
            report.findings.append(f"The server cut the prompts short from {cut[0]:,} deep.")
        if any(not _was_read_in_place(sample) for sample in run.labelled()):
            report.findings.append(
                "Reading speed is left out where the context was not shown to be kept."
            )
        if run.state == "done" and max(self.depths) not in depths:
            report.findings.append(f"The context is too small to go deeper than {depths[-1]:,}.")
        note = f"Reading is that of about {NEW_TOKENS} new tokens."
        report.tables.append(
            ReportTable("Speed", ["Depth", "Reading, tok/s", "Writing, tok/s"], rows, note)
        )
        report.results = {"depths": results}
        return report


def _usable(run: LabRun, depth: int, key: str) -> list[Sample]:
    reached = (sample for sample in run.labelled(setting=depth) if not sample.was_cut(depth))
    return [sample for sample in reached if key == WRITING or _was_read_in_place(sample)]


def _was_read_in_place(sample: Sample) -> bool:
    """If all of it was read again, the rate is an average over every depth up to this one."""
    computed = sample.metrics.computed_tokens
    return computed is not None and computed <= 2 * NEW_TOKENS
