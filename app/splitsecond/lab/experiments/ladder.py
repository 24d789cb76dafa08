"""Time to first token for prompts of many sizes. The requests of one size are called a leg."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from splitsecond.errors import PlainError
from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.experiment import Experiment, Listed, OptionalRounds, PromptTokens
from splitsecond.lab.experiments.ladder_costs import MIN_FITTED, fitted_report
from splitsecond.lab.report import (
    Chart,
    Report,
    Series,
    SeriesColour,
    keyed,
    shown,
    times,
)
from splitsecond.lab.run import Label, LabRun, Sample, figures
from splitsecond.metrics.figures import is_cache_hit
from splitsecond.metrics.intervals import paired_ratio, typical
from splitsecond.metrics.units import UNKNOWN

REPLY_TOKENS = 8
OVERSHOOT_TOKENS = 6  # This keeps the prompts of the shortest fitted leg from falling below it.
SIZES = (64, 128, 192, 256, 512, 1024, 2048)
# A leg shorter than this is cheap and says the most about the fixed cost, so it is repeated.
LEG_TOKENS = 512
MAX_REPEATS = 4
FIRST = "first time"


class Ladder(Experiment):
    name = "ladder"
    question = "What is the fixed cost of a first token, and what does each prompt token add?"

    mode: Literal["salted", "repeat"] = Field("salted", title="Prompts")
    rounds: OptionalRounds = None
    sizes: Annotated[tuple[PromptTokens, ...], Listed] = Field(
        SIZES, title="Sizes, in tokens", min_length=1, max_length=64
    )

    async def measure(self, ctx: ExperimentContext) -> None:
        if self._lacks_a_fit(self.sizes):
            raise PlainError(
                f"A fit needs three sizes from {MIN_FITTED} tokens up, "
                f"and these are {'; '.join(map(str, self.sizes))}."
            )
        client = await ctx.default_client()
        sizes = [size for size in self.sizes if client.fits(size + OVERSHOOT_TOKENS + REPLY_TOKENS)]
        if not sizes:
            client.require_room(min(self.sizes) + OVERSHOOT_TOKENS + REPLY_TOKENS)
        if self._lacks_a_fit(sizes):
            raise PlainError(
                f"A fit needs three sizes from {MIN_FITTED} tokens up that the context holds, "
                f"and the model's is {client.model.context:,}."
            )
        sizer = await client.measure_sizer(ctx.texts)
        options = client.greedy(REPLY_TOKENS)
        legs = [n for n in sizes for _ in range(min(MAX_REPEATS, max(1, LEG_TOKENS // n)))]
        async for round_, size in ctx.interleave(legs, self.rounds):
            prompt = ctx.texts.new_prompt(sizer.words_for(size + OVERSHOOT_TOKENS))
            if self.mode == "repeat":
                await client.ask(Label("", size, round_, FIRST), prompt, options)
            await client.ask(Label("", size, round_), prompt, options)

    def _lacks_a_fit(self, sizes: Iterable[int]) -> bool:
        return self.mode == "salted" and len({n for n in sizes if n >= MIN_FITTED}) < 3

    def report(self, run: LabRun) -> Report:
        report = fitted_report(run) if self.mode == "salted" else _hits_report(run)
        if cut := [s for s in run.labelled() if s.was_cut(int(s.label.setting))]:
            finding = f"The server read far less than it was sent in {len(cut)} requests."
            report.findings.append(finding)
        left_out = sorted(set(self.sizes) - set(run.settings()))
        if run.state == "done" and left_out:
            sizes = ", ".join(f"{size:,}" for size in left_out)
            report.findings.append(f"The context is too small for the legs of {sizes} tokens.")
        return report


def _hits_report(run: LabRun) -> Report:
    """Report how often the repeated prompts hit the cache, and what that saves."""
    report = Report()
    rows, legs = [], []
    for size in run.settings():
        firsts, repeats = run.labelled(FIRST, setting=size), run.labelled(setting=size)
        both = zip(repeats, firsts, strict=False)
        ttfts = [(again.metrics.ttft_ms, first.metrics.ttft_ms) for again, first in both]
        ratio = paired_ratio([(again, first) for again, first in ttfts if again and first])
        first, again = (typical(figures(samples, "ttft_ms")) for samples in (firsts, repeats))
        hits = _hits(repeats)
        share = UNKNOWN if hits is None else f"{hits} of {len(repeats)}"
        rows.append([f"{size:,}", share, shown(first), shown(again), shown(ratio, times)])
        timings = keyed("first_ttft_ms", first) | keyed("ttft_ms", again) | keyed("ratio", ratio)
        legs.append({"size": size, "cache_hits": hits} | timings)
        name = f"First token at {size:,} tokens"
        report.add_measure(name, "ms", figures(firsts, "ttft_ms"))
        report.add_measure(f"{name}, repeated", "ms", figures(repeats, "ttft_ms"))
    repeats = run.labelled()
    hits = _hits(repeats)
    report.results = {"cache_hits": hits, "legs": legs}
    if hits is None:
        report.findings.append("The server does not report its cache, so only the times can tell.")
    elif repeats:
        report.findings.append(f"{hits} of {len(repeats)} repeated prompts hit the cache.")
    header = ["Leg", "Hits", "First time, ms", "Repeated, ms", "Repeated ÷ first"]
    note = "A hit is a prompt of which the cache held half or more."
    report.add_table("First token", header, rows, note)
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
