"""A closed-loop load test. Users are added in levels, and each sends again once its reply ends."""

from typing import Any

from pydantic import Field

from splitsecond.errors import PlainError
from splitsecond.lab.context import ExperimentContext, together
from splitsecond.lab.experiment import Experiment, PromptTokens, ReplyTokens, Rounds
from splitsecond.lab.report import Chart, Report, Series, number
from splitsecond.lab.run import Label, LabRun, Sample, figures, total_rate
from splitsecond.metrics import units
from splitsecond.metrics.intervals import percentile

_COLUMNS = {
    "First p50": "ttft_p50_ms",
    "First p95": "ttft_p95_ms",
    "Gap p50": "gap_p50_ms",
    "Gap p95": "gap_p95_ms",
    "Worst gap": "gap_max_ms",
    "Total tok/s": "tokens_per_second",
}


class Load(Experiment):
    name = "load"
    question = "How many people can use it at once?"

    users: int = Field(8, ge=1, le=256, title="Most users")
    rounds: Rounds = 5
    prompt_tokens: PromptTokens = 128
    reply_tokens: ReplyTokens = 32
    ttft_limit: float = Field(2000, gt=0, title="First token limit, ms")
    gap_limit: float = Field(200, gt=0, title="Gap limit, ms")

    async def measure(self, ctx: ExperimentContext) -> None:
        client = await ctx.default_client()
        client.require_room(self.prompt_tokens + self.reply_tokens)
        words = (await client.measure_sizer(ctx.texts)).words_for(self.prompt_tokens)
        options = client.greedy(self.reply_tokens)

        async def run_user(name: str, users: int) -> None:
            for round_ in range(self.rounds):
                prompt = ctx.texts.new_prompt(words)
                await client.attempt(Label(name, users, round_), prompt, options)

        user_counts = sorted({self.users, *(2**n for n in range(self.users.bit_length()))})
        for index, users in enumerate(user_counts):
            await ctx.report_progress(sum(user_counts[:index]), sum(user_counts))
            await together(*(run_user(f"user {n + 1}", users) for n in range(users)))
            samples = ctx.run.labelled()
            if samples and all(sample.error for sample in samples):
                raise PlainError(f"Every request failed: {samples[-1].error}")

    def report(self, run: LabRun) -> Report:
        by_users = {n: run.labelled(setting=n) for n in run.settings()}
        # A level is reported only once all of its requests have ended.
        by_users = {n: found for n, found in by_users.items() if len(found) == n * self.rounds}
        levels = [self._level(users, samples) for users, samples in by_users.items()]
        report = Report(results={"levels": levels})
        rows = [
            [
                str(level["users"]),
                *(number(level[key]) for key in _COLUMNS.values()),
                units.share(level["within_limits"]),
            ]
            for level in levels
        ]
        header = ["Users", *_COLUMNS, "Within limits"]
        note = (
            f"Times are in ms. The limits are a first token in {number(self.ttft_limit)} ms, and "
            f"no gap over {number(self.gap_limit)} ms. A request that fails is not within them."
        )
        report.add_table("Under load", header, rows, note)
        report.charts = _charts(by_users, levels)
        report.findings = _findings(levels, [sample for sample in run.labelled() if sample.error])
        if short := [s for s in run.labelled() if s.fell_short(self.reply_tokens) and not s.error]:
            report.findings.append(f"{len(short)} replies ended early, which lowers the load.")
        for (users, samples), row in zip(by_users.items(), rows, strict=True):
            users_text = units.counted(users, "user")
            for name, cell in list(zip(header, row, strict=True))[-4:]:
                report.headlines[f"{name}, {users_text}"] = cell
            report.add_measure(f"First token, {users_text}", "ms", figures(samples, "ttft_ms"))
            rates = figures(samples, "tokens_per_second")
            report.add_measure(f"A reply's speed, {users_text}", "tok/s", rates)
        return report

    def _level(self, users: int, samples: list[Sample]) -> dict[str, Any]:
        ttfts = figures(samples, "ttft_ms")
        gaps = [ms for sample in samples for ms in sample.gaps_ms]
        within_limits = [sample for sample in samples if self._is_within_limits(sample)]
        return {
            "users": users,
            "requests": len(samples),
            "failures": sum(1 for sample in samples if sample.error is not None),
            **{f"ttft_p{percent}_ms": percentile(ttfts, percent) for percent in (50, 95)},
            **{f"gap_p{percent}_ms": percentile(gaps, percent) for percent in (50, 95)},
            "gap_max_ms": max(gaps, default=None),
            "tokens_per_second": total_rate(samples),
            "within_limits": len(within_limits) / len(samples),
        }

    def _is_within_limits(self, sample: Sample) -> bool:
        ttft_ms = sample.metrics.ttft_ms
        if sample.error or ttft_ms is None:
            return False
        return ttft_ms <= self.ttft_limit and max(sample.gaps_ms, default=0) <= self.gap_limit


def _findings(levels: list[dict[str, Any]], failed: list[Sample]) -> list[str]:
    findings = []
    if missed := next((level for level in levels if level["within_limits"] < 1), None):
        users_text = units.counted(missed["users"], "user")
        share = units.share(missed["within_limits"])
        findings.append(
            f"The limits were first missed with {users_text}, when {share} of requests kept them."
        )
    elif levels:
        users_text = units.counted(levels[-1]["users"], "user")
        findings.append(f"Every request kept the limits, up to {users_text}.")
    if failed:
        requests = units.counted(len(failed), "request")
        findings.append(f"{requests} failed. The first: {failed[0].error}")
    return findings


def _charts(by_users: dict[int, list[Sample]], levels: list[dict[str, Any]]) -> list[Chart]:
    def line(key: str) -> list[tuple[float, float]]:
        return [(level["users"], level[key]) for level in levels if level[key] is not None]

    ttfts = [(float(n), ms) for n, found in by_users.items() for ms in figures(found, "ttft_ms")]
    rates = line("tokens_per_second")
    ttft_series = Series("Requests, and their median", "prefill", ttfts, line("ttft_p50_ms"))
    return [
        Chart("First token, in ms", "Users", [ttft_series]),
        Chart("Total speed, in tok/s", "Users", [Series("All replies", "decode", rates, rates)]),
    ]
