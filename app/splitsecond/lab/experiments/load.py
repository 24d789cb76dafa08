"""Ever more users, each of whom sends again as soon as the last reply is whole."""

from typing import Any

from pydantic import Field

from splitsecond.errors import PlainError
from splitsecond.lab.benchmark_client import BenchmarkClient
from splitsecond.lab.context import ExperimentContext, together
from splitsecond.lab.experiment import Experiment, PromptTokens, ReplyTokens, Rounds
from splitsecond.lab.report import Chart, Measure, Report, ReportTable, Series, number
from splitsecond.lab.run import Label, LabRun, Sample, figures, total_rate
from splitsecond.metrics import units
from splitsecond.metrics.intervals import percentile


class Load(Experiment):
    name = "load"
    question = "How many people can use it at once?"

    users: int = Field(8, ge=1, le=256, title="Most users")
    rounds: Rounds = 5
    prompt_tokens: PromptTokens = 128
    reply_tokens: ReplyTokens = 32
    ttft_limit: float = Field(2000, gt=0, title="First token limit, ms")
    gap_limit: float = Field(200, gt=0, title="Gap limit, ms")

    async def conduct(self, bench: ExperimentContext) -> None:
        probe = await bench.default()
        probe.require_room(self.prompt_tokens + self.reply_tokens)
        words = (await probe.ruler(bench.texts)).words_for(self.prompt_tokens)
        crowds = sorted({self.users, *(2**n for n in range(self.users.bit_length()))})
        for index, users in enumerate(crowds):
            await bench.advance(sum(crowds[:index]), sum(crowds))
            await together(
                *(self._user(bench, probe, f"user {n + 1}", users, words) for n in range(users))
            )
            if (samples := bench.run.labelled()) and all(sample.error for sample in samples):
                raise PlainError(f"Every request failed: {samples[-1].error}")

    async def _user(
        self, bench: ExperimentContext, probe: BenchmarkClient, name: str, users: int, words: int
    ) -> None:
        for round_ in range(self.rounds):
            prompt = bench.texts.prompt(bench.texts.words(words))
            await probe.attempt(Label(name, users, round_), prompt, probe.greedy(self.reply_tokens))

    def report(self, run: LabRun) -> Report:
        crowds = {
            n: samples
            for n in run.settings()
            if len(samples := run.labelled(setting=n)) == n * self.rounds
        }
        levels = [self._level(users, samples) for users, samples in crowds.items()]
        report = Report(results={"levels": levels})
        keys = (
            "ttft_p50_ms",
            "ttft_p95_ms",
            "gap_p50_ms",
            "gap_p95_ms",
            "gap_max_ms",
            "tokens_per_second",
        )
        rows = [
            [
                str(level["users"]),
                *(number(level[key]) for key in keys),
                units.share(level["within_limits"]),
            ]
            for level in levels
        ]
        header = [
            "Users",
            "First p50",
            "First p95",
            "Gap p50",
            "Gap p95",
            "Worst gap",
            "Total tok/s",
            "Within limits",
        ]
        note = (
            f"Times are in ms. The limits are a first token in {number(self.ttft_limit)} ms, "
            "and no gap "
            f"over {number(self.gap_limit)} ms. A request that fails is not within them."
        )
        report.tables.append(ReportTable("Under load", header, rows, note))
        report.charts = _charts(crowds, levels)
        report.findings = _findings(levels, [sample for sample in run.labelled() if sample.error])
        if short := sum(s.fell_short(self.reply_tokens) and not s.error for s in run.labelled()):
            report.findings.append(f"{short} replies ended early, which lowers the load.")
        for (users, samples), row in zip(crowds.items(), rows, strict=True):
            crowd = units.counted(users, "user")
            for name, cell in list(zip(header, row, strict=True))[-4:]:
                report.headlines[f"{name}, {crowd}"] = cell
            report.measures[f"First token, {crowd}"] = Measure("ms", figures(samples, "ttft_ms"))
            report.measures[f"A reply's speed, {crowd}"] = Measure(
                "tok/s", figures(samples, "tokens_per_second")
            )
        return report

    def _level(self, users: int, samples: list[Sample]) -> dict[str, Any]:
        waits = figures(samples, "ttft_ms")
        gaps = [ms for sample in samples for ms in sample.gaps_ms]
        return {
            "users": users,
            "requests": len(samples),
            "failures": sum(sample.error is not None for sample in samples),
            **{f"ttft_p{percent}_ms": percentile(waits, percent) for percent in (50, 95)},
            **{f"gap_p{percent}_ms": percentile(gaps, percent) for percent in (50, 95)},
            "gap_max_ms": max(gaps, default=None),
            "tokens_per_second": total_rate(samples),
            "within_limits": sum(map(self._is_within_limits, samples)) / len(samples),
        }

    def _is_within_limits(self, sample: Sample) -> bool:
        ttft_ms, worst_gap_ms = sample.metrics.ttft_ms, max(sample.gaps_ms, default=0)
        is_prompt = ttft_ms is not None and ttft_ms <= self.ttft_limit
        return is_prompt and worst_gap_ms <= self.gap_limit and not sample.error


def _findings(levels: list[dict[str, Any]], failed: list[Sample]) -> list[str]:
    findings = []
    if short := next((level for level in levels if level["within_limits"] < 1), None):
        crowd, share = units.counted(short["users"], "user"), units.share(short["within_limits"])
        findings.append(
            f"The limits were first missed with {crowd}, when {share} of requests kept them."
        )
    elif levels:
        findings.append(
            f"Every request kept the limits, up to {units.counted(levels[-1]['users'], 'user')}."
        )
    if failed:
        findings.append(
            f"{units.counted(len(failed), 'request')} failed. The first: {failed[0].error}"
        )
    return findings


def _charts(crowds: dict[int, list[Sample]], levels: list[dict[str, Any]]) -> list[Chart]:
    def line(key: str) -> list[tuple[float, float]]:
        return [(level["users"], level[key]) for level in levels if level[key] is not None]

    waits = [(float(n), ms) for n, samples in crowds.items() for ms in figures(samples, "ttft_ms")]
    rates = line("tokens_per_second")
    return [
        Chart(
            "First token, in ms",
            "Users",
            [Series("Requests, and their median", "prefill", waits, line("ttft_p50_ms"))],
        ),
        Chart("Total speed, in tok/s", "Users", [Series("All replies", "decode", rates, rates)]),
    ]
