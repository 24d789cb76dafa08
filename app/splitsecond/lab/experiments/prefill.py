"""One token a step against batches of several sizes: their speed, and whether the text agrees."""

from collections import defaultdict
from typing import Annotated

from pydantic import Field

from splitsecond.errors import PlainError
from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.experiment import Experiment, Listed, PromptTokens, ReplyTokens, RoundsIfAny
from splitsecond.lab.report import Measure, RatioChart, Report, ReportTable, keyed, shown, times
from splitsecond.lab.run import Label, LabRun, by_round, pairs
from splitsecond.metrics.intervals import Interval, paired_ratio, typical
from splitsecond.protocol.model import chooses_prefill
from splitsecond.protocol.sampling_params import MAX_PREFILL_CHUNK, SamplingParams

ONE_BY_ONE = "autoregressive"
RATE = "prefill_tokens_per_second"

ChunkSize = Annotated[int, Field(ge=1, le=MAX_PREFILL_CHUNK)]


class Prefill(Experiment):
    name = "prefill"
    question = "What does reading a prompt in batches gain, and does it change the answer?"

    chunks: Annotated[tuple[ChunkSize, ...], Listed] = Field(
        (8, 32, 128, 512), title="Chunk sizes", min_length=1, max_length=16
    )
    rounds: RoundsIfAny = None
    prompt_tokens: PromptTokens = 512
    reply_tokens: ReplyTokens = 24

    @property
    def _ways(self) -> dict[str, SamplingParams]:
        batched = {
            f"batched, {n:,}": SamplingParams(prefill="batched", prefill_chunk=n)
            for n in sorted(self.chunks)
        }
        return {ONE_BY_ONE: SamplingParams(prefill="autoregressive"), **batched}

    async def conduct(self, bench: ExperimentContext) -> None:
        probe, ways = await bench.default(), self._ways
        if not chooses_prefill(probe.model):
            raise PlainError(
                "This server cannot be told how to read a prompt. Only splitsecond can."
            )
        probe.require_room(self.prompt_tokens + self.reply_tokens)
        words = (await probe.ruler(bench.texts)).words_for(self.prompt_tokens)
        cold = SamplingParams(reuse=False).over(probe.greedy(self.reply_tokens))
        prompts: defaultdict[int, str] = defaultdict(
            lambda: bench.texts.prompt(bench.texts.words(words))
        )
        async for round_, name in bench.turns(list(ways), self.rounds):
            await probe.ask(Label(name, round=round_), prompts[round_], ways[name].over(cold))

    def report(self, run: LabRun) -> Report:
        report, rows = Report(results={"ways": {}}), []
        gains: dict[str, Interval | None] = {}
        slowest = run.labelled(series=ONE_BY_ONE)
        texts = {sample.label.round: sample.text for sample in slowest}
        agreements = []
        for name in self._ways:
            samples = run.labelled(series=name)
            rates = by_round(samples, RATE)
            rate = typical(list(rates.values()))
            report.measures[f"Reading, {name}"] = Measure("tok/s", list(rates.values()))
            report.results["ways"][name] = result = keyed(RATE, rate)
            if name == ONE_BY_ONE:
                rows.append([name, shown(rate), "", ""])
                continue
            gains[name] = gain = paired_ratio(pairs(rates, by_round(slowest, RATE)))
            same = [s.text == texts[s.label.round] for s in samples if s.label.round in texts]
            agreements += same
            rows.append([name, shown(rate), shown(gain, times), f"{sum(same)} of {len(same)}"])
            result |= keyed("gain", gain) | {"same_texts": sum(same), "texts": len(same)}
        header = ["Way of reading", "tok/s", "÷ autoregressive", "Same greedy text"]
        report.tables.append(ReportTable("Prefill", header, rows))
        report.ratio_charts.append(RatioChart("Reading speed ÷ autoregressive", gains))
        report.findings = _findings(gains, agreements) if run.state == "done" else []
        return report


def _findings(gains: dict[str, Interval | None], agreements: list[bool]) -> list[str]:
    known = {name: gain for name, gain in gains.items() if gain}
    if not known:
        return []
    least, most = (pick(gain.value for gain in known.values()) for pick in (min, max))
    speed = f"Batches ran at {times(least)}× to {times(most)}× the speed of one token a step."
    if all(agreements):
        return [speed, "Every greedy text was the same as the autoregressive one."]
    return [
        speed,
        f"{agreements.count(False)} of {len(agreements)} greedy texts differed. A batch's shape "
        "moves the logits a little, most with quantised weights, and so can turn a near tie.",
    ]
