"""Settings against the default, in shuffled rounds. The default runs twice, to show the drift."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError, field_validator

from splitsecond.errors import PlainError
from splitsecond.lab.benchmark_client import BenchmarkClient
from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.experiment import Experiment, PromptTokens, ReplyTokens, Rounds
from splitsecond.lab.numbers import ungrouped
from splitsecond.lab.report import (
    RatioChart,
    Report,
    Unit,
    estimate,
    keyed,
    shown,
    times,
    verdict,
)
from splitsecond.lab.run import Label, LabRun, by_round, pairs
from splitsecond.metrics.figures import is_cache_hit
from splitsecond.metrics.intervals import CONFIDENCE, is_significant, mean, paired_ratio, typical
from splitsecond.metrics.units import UNKNOWN
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import EngineOverrides
from splitsecond.validation import Problem

DEFAULT, AGAIN, BOTH = "default", "default again", "both defaults"
FIGURES: dict[str, tuple[str, Unit]] = {
    "ttft_ms": ("First token", "ms"),
    "tokens_per_second": ("Speed", "tok/s"),
}
# An arm is judged on every figure, so the figures share the 5% chance of a false verdict.
FIGURE_CONFIDENCE = 1 - (1 - CONFIDENCE) / len(FIGURES)

_OVERRIDES = [field.name for field in fields(EngineOverrides)]
_OPTIONS = [field.name for field in fields(SamplingParams) if field.name != "stop"]
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d{3}\b)")  # It skips the comma in "context=1,024".


@dataclass(frozen=True)
class Arm:
    name: str
    overrides: EngineOverrides
    options: SamplingParams

    @property
    def has_overrides(self) -> bool:
        return self.overrides != EngineOverrides()


def _parse_arm(text: str) -> Arm:
    """Parse an arm such as "threads=1, prefill-chunk=32". Raise `ValueError` if it is invalid."""
    chosen: dict[str, str] = {}
    for change in filter(str.strip, _SEPARATOR.split(text)):
        name, equals, value = (part.strip() for part in change.partition("="))
        key = name.removeprefix("--").replace("-", "_").lower()
        if not equals or key in chosen:
            raise ValueError(f'write "{text}" as NAME=VALUE, NAME=VALUE, with each name once')
        if key not in _OVERRIDES + _OPTIONS:
            raise ValueError(f'"{name}" is none of {", ".join(_OVERRIDES + _OPTIONS)}')
        chosen[key] = ungrouped(value)
    if not chosen:
        raise ValueError("an arm must set something")
    for_engine = {key: value for key, value in chosen.items() if key in _OVERRIDES}
    for_request = {key: value for key, value in chosen.items() if key in _OPTIONS}
    try:
        overrides = TypeAdapter(EngineOverrides).validate_python(for_engine)
        options = TypeAdapter(SamplingParams).validate_python(for_request)
    except ValidationError as error:
        raise ValueError(f'in "{text}", {Problem.first_in(error)}') from error
    return Arm(", ".join(f"{key}={value}" for key, value in chosen.items()), overrides, options)


class Arms(Experiment):
    name = "arms"
    question = "Did that setting help?"

    arm: tuple[str, ...] = Field(
        ("threads=1",), title="Arms, one on each line", min_length=1, max_length=16
    )
    rounds: Rounds = 24
    prompt_tokens: PromptTokens = 64
    reply_tokens: ReplyTokens = 16

    @field_validator("arm", mode="before")
    @classmethod
    def _normalise_arms(cls, arms: Any) -> list[str]:
        lines = filter(str.strip, arms.splitlines()) if isinstance(arms, str) else arms
        names = [_parse_arm(str(line)).name for line in lines]
        if len(set(names)) < len(names):
            raise ValueError("one is there twice. The default is repeated by itself")
        return names

    async def measure(self, ctx: ExperimentContext) -> None:
        default = await ctx.default_client()
        default.require_room(self.prompt_tokens + self.reply_tokens)
        arms = [_parse_arm(name) for name in self.arm]
        # Two processes differ a little, so if an arm has its own, the second default has one too.
        has_extra_engines = any(arm.has_overrides for arm in arms)
        clients: dict[Arm, BenchmarkClient] = {}
        for arm in (*arms, Arm(AGAIN, EngineOverrides(), SamplingParams())):
            needs_engine = has_extra_engines if arm.name == AGAIN else arm.has_overrides
            with self._starting(ctx.run, arm):
                clients[arm] = await self._open_client(ctx, arm) if needs_engine else default
        sizer = await default.measure_sizer(ctx.texts, DEFAULT)
        words = sizer.words_for(self.prompt_tokens)
        ready = {DEFAULT: (default, self._base_options(default))}
        for arm, client in clients.items():
            options = arm.options.over(self._base_options(client))
            prompt = ctx.texts.new_prompt(words)
            with self._starting(ctx.run, arm):
                await client.ask(Label(arm.name, role="warm-up"), prompt, options)
                ready[arm.name] = client, options
        stories = [ctx.texts.words(words) for _ in range(self.rounds)]
        async for round_, name in ctx.interleave(list(ready), self.rounds):
            if has_extra_engines:
                await ctx.cool_down()
            client, options = ready[name]
            await client.ask(Label(name, round=round_), ctx.texts.prompt(stories[round_]), options)

    def _base_options(self, client: BenchmarkClient) -> SamplingParams:
        """Leave speculation as the server has it, so that an arm can show what it gains."""
        return replace(client.greedy(self.reply_tokens), speculation=None)

    @contextmanager
    def _starting(self, run: LabRun, arm: Arm) -> Iterator[None]:
        """Record why an arm cannot start. The run goes on for as long as one is left."""
        try:
            yield
        except PlainError as error:
            run.not_started[arm.name] = str(error)
            if set(self.arm) <= set(run.not_started):
                reasons = (f"{name}: {why}" for name, why in run.not_started.items())
                raise PlainError("\n".join(["No arm could start.", *reasons])) from error

    async def _open_client(self, ctx: ExperimentContext, arm: Arm) -> BenchmarkClient:
        client = await ctx.open_client(arm.name, ctx.launcher.engine(arm.overrides))
        default_quant = ctx.run.subjects[0].model.quant
        wanted_quant = None if arm.overrides.model else arm.overrides.quant
        if wanted_quant and client.model.quant == default_quant != wanted_quant.upper():
            raise PlainError(
                f"The model is still {default_quant}: a GGUF file has only its own quant."
            )
        client.require_room(self.prompt_tokens + self.reply_tokens)
        return client

    def report(self, run: LabRun) -> Report:
        report = Report(results={"arms": {}})
        for key in FIGURES:
            self._add_figure(report, run, key)
        if any(_parse_arm(name).overrides.cache for name in self.arm):
            _add_cache_cost(report, run, [DEFAULT, AGAIN, *self.arm])
        for name in self.arm:
            judged = report.results["arms"].get(name)
            if judged and run.state == "done":
                phrases = (_in_words(FIGURES[key][0], judged[key]) for key in FIGURES)
                report.findings.append(f"{name}: {'; '.join(phrases)}.")
        for name, why in run.not_started.items():
            report.findings.append(f"{name} could not start: {why}")
        return report

    def _add_figure(self, report: Report, run: LabRun, key: str) -> None:
        title, unit = FIGURES[key]
        names = [name for name in (DEFAULT, AGAIN, *self.arm) if name not in run.not_started]
        values = {name: by_round(run.labelled(series=name), key) for name in names}
        first, again = values[DEFAULT], values.get(AGAIN, {})
        # An arm is compared with the geometric mean of the two defaults in each round.
        both = {round_: math.sqrt(a * again.get(round_, a)) for round_, a in first.items()}
        ratios = {
            name: paired_ratio(pairs(own, first if name == AGAIN else both), FIGURE_CONFIDENCE)
            for name, own in values.items()
            if name != DEFAULT
        }
        rows = []
        first_arm = next((name for name in names if name in self.arm), None)
        for name in names:
            if name == first_arm:
                rows.append([BOTH, estimate(typical(list(both.values()))), "", ""])
            average = typical(list(values[name].values()))
            ratio = ratios.get(name)
            drift = None if name == AGAIN else ratios.get(AGAIN)
            real = ratio is not None and is_significant(ratio, drift)
            outcome = verdict(ratio, unit, is_real=real, is_final=run.state == "done")
            if name == AGAIN and outcome in ("faster", "slower"):
                outcome = "drift"
            rows.append([name, estimate(average), shown(ratio, times), outcome or UNKNOWN])
            judged = keyed("value", average) | keyed("ratio", ratio) | {"verdict": outcome}
            report.results["arms"].setdefault(name, {})[key] = judged
            if name != AGAIN:
                report.add_measure(f"{title}, {name}", unit, values[name].values())
        note = (
            "The second default is divided by the first, and an arm by both. Intervals are "
            f"{FIGURE_CONFIDENCE:.1%}, so that an arm's two hold together at {CONFIDENCE:.0%}."
        )
        report.add_table(title, ["Arm", unit, "Ratio", "Verdict"], rows, note)
        report.ratio_charts.append(RatioChart(f"{title} ÷ the default's", ratios))


def _in_words(title: str, judged: dict[str, Any]) -> str:
    if not judged["verdict"]:
        return f"{title.lower()} unknown"
    return f"{title.lower()} {times(judged['ratio'])}× the default's, {judged['verdict']}"


def _add_cache_cost(report: Report, run: LabRun, series: Sequence[str]) -> None:
    """Add what the cache costs a miss. It is too small for a ratio, so use the engine's timers."""
    rows = []
    for name in series:
        samples = [sample.metrics for sample in run.labelled(series=name)]
        if not (misses := [figures for figures in samples if not is_cache_hit(figures)]):
            continue
        before = mean([(figures.phases_ms or {}).get("cache", 0) for figures in misses])
        after = mean([figures.after_ms.get("parking", 0) for figures in misses])
        rows.append([name, str(len(misses)), shown(before), shown(after)])
        report.results["arms"][name] |= keyed("cache_ms", before) | keyed("parking_ms", after)
    header = ["Arm", "Misses", "Before the first token, ms", "Parking after the answer, ms"]
    note = "Means of the cache phase, and of work that no figure of the reply includes."
    report.add_table("What the cache costs a miss", header, rows, note)
