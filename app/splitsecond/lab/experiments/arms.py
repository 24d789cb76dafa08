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
    Measure,
    RatioChart,
    Report,
    ReportTable,
    Unit,
    keyed,
    number,
    shown,
    times,
    value_of,
    verdict,
)
from splitsecond.lab.run import Label, LabRun, by_round, pairs
from splitsecond.metrics.figures import is_cache_hit
from splitsecond.metrics.intervals import CONFIDENCE, Interval, is_real, mean, paired_ratio, typical
from splitsecond.metrics.units import UNKNOWN
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import EngineOverrides
from splitsecond.validation import Problem

DEFAULT, AGAIN, BOTH = "default", "default again", "both defaults"
FIGURES: dict[str, tuple[str, Unit]] = {
    "ttft_ms": ("First token", "ms"),
    "tokens_per_second": ("Speed", "tok/s"),
}
# An arm is judged on each figure, so each gets a share of the 5% that noise may be mistaken in.
EACH = 1 - (1 - CONFIDENCE) / len(FIGURES)


_RESTART = [field.name for field in fields(EngineOverrides)]
_OPTIONS = [field.name for field in fields(SamplingParams) if field.name != "stop"]
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d{3}\b)")  # Not the comma of "context=1,024".


@dataclass(frozen=True)
class Arm:
    name: str
    restart: EngineOverrides
    options: SamplingParams


def parsed(text: str) -> Arm:
    """Raises `ValueError`, with the reason."""
    chosen: dict[str, str] = {}
    for change in filter(str.strip, _SEPARATOR.split(text)):
        name, is_set, value = (part.strip() for part in change.partition("="))
        key = name.removeprefix("--").replace("-", "_").lower()
        if not is_set or key in chosen:
            raise ValueError(f'write "{text}" as NAME=VALUE, NAME=VALUE, with each name once')
        if key not in _RESTART + _OPTIONS:
            raise ValueError(f'"{name}" is none of {", ".join(_RESTART + _OPTIONS)}')
        chosen[key] = ungrouped(value)
    if not chosen:
        raise ValueError("an arm must set something")
    try:
        restart = TypeAdapter(EngineOverrides).validate_python(
            {k: v for k, v in chosen.items() if k in _RESTART}
        )
        options = TypeAdapter(SamplingParams).validate_python(
            {k: v for k, v in chosen.items() if k in _OPTIONS}
        )
    except ValidationError as error:
        raise ValueError(f'in "{text}", {Problem.first_in(error)}') from error
    return Arm(", ".join(f"{key}={value}" for key, value in chosen.items()), restart, options)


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
    def _named(cls, arms: Any) -> list[str]:
        lines = filter(str.strip, arms.splitlines()) if isinstance(arms, str) else arms
        names = [parsed(str(line)).name for line in lines]
        if len(set(names)) < len(names):
            raise ValueError("one is there twice. The default is repeated by itself")
        return names

    async def conduct(self, bench: ExperimentContext) -> None:
        default = await bench.default()
        default.require_room(self.prompt_tokens + self.reply_tokens)
        arms = [parsed(name) for name in self.arm]
        # Two processes differ a little, so where an arm has its own, the drift must show that too.
        restarts = any(arm.restart != EngineOverrides() for arm in arms)
        opened: dict[Arm, BenchmarkClient] = {}
        for arm in (*arms, Arm(AGAIN, EngineOverrides(), SamplingParams())):
            is_apart = arm.restart != EngineOverrides() or (restarts and arm.name == AGAIN)
            with self._starting(bench.run, arm):
                opened[arm] = await self._opened(bench, arm) if is_apart else default
        words = (await default.ruler(bench.texts, DEFAULT)).words_for(self.prompt_tokens)
        ready = {DEFAULT: (default, self._usual(default))}
        for arm, probe in opened.items():
            options = arm.options.over(self._usual(probe))
            prompt = bench.texts.prompt(bench.texts.words(words))
            with self._starting(bench.run, arm):
                await probe.ask(Label(arm.name, role="warm-up"), prompt, options)
                ready[arm.name] = probe, options
        stories = [bench.texts.words(words) for _ in range(self.rounds)]
        async for round_, name in bench.turns(list(ready), self.rounds):
            if restarts:
                await bench.rest()
            probe, options = ready[name]
            await probe.ask(Label(name, round=round_), bench.texts.prompt(stories[round_]), options)

    def _usual(self, probe: BenchmarkClient) -> SamplingParams:
        """It speculates if the server does, so that an arm can show what that gains."""
        return replace(probe.greedy(self.reply_tokens), speculation=None)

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

    async def _opened(self, bench: ExperimentContext, arm: Arm) -> BenchmarkClient:
        probe = await bench.open(arm.name, bench.launcher.engine(arm.restart))
        quant, usual = arm.restart.quant, bench.run.subjects[0].model.quant
        if quant and not arm.restart.model and probe.model.quant == usual != quant.upper():
            raise PlainError(f"The model is still {usual}: a GGUF file has only its own quant.")
        probe.require_room(self.prompt_tokens + self.reply_tokens)
        return probe

    def report(self, run: LabRun) -> Report:
        report = Report(results={"arms": {}})
        for key in FIGURES:
            self._add_figure(report, run, key)
        if any(parsed(name).restart.cache for name in self.arm):
            add_cache_cost(report, run, [DEFAULT, AGAIN, *self.arm])
        for name in self.arm if run.state == "done" else ():
            if judged := report.results["arms"].get(name):
                said = (_in_words(FIGURES[key][0], judged[key]) for key in FIGURES)
                report.findings.append(f"{name}: {'; '.join(said)}.")
        report.findings += [
            f"{name} could not start: {why}" for name, why in run.not_started.items()
        ]
        return report

    def _add_figure(self, report: Report, run: LabRun, key: str) -> None:
        title, unit = FIGURES[key]
        names = [name for name in (DEFAULT, AGAIN, *self.arm) if name not in run.not_started]
        values = {name: by_round(run.labelled(series=name), key) for name in names}
        ratios, rows = _ratios_of(values), []
        first_arm = next((name for name in names if name in self.arm), None)
        for name in names:
            if name == first_arm:
                both = typical(list(_both_defaults(values).values()))
                rows.append([BOTH, number(value_of(both)), "", ""])
            usual, ratio = typical(list(values[name].values())), ratios.get(name)
            real = ratio is not None and is_real(
                ratio, None if name == AGAIN else ratios.get(AGAIN)
            )
            said = verdict(ratio, unit, is_real=real, is_final=run.state == "done")
            said = "drift" if name == AGAIN and said in ("faster", "slower") else said
            rows.append([name, number(value_of(usual)), shown(ratio, times), said or UNKNOWN])
            judged = keyed("value", usual) | keyed("ratio", ratio) | {"verdict": said}
            report.results["arms"].setdefault(name, {})[key] = judged
            if name != AGAIN:
                report.measures[f"{title}, {name}"] = Measure(unit, list(values[name].values()))
        note = (
            "The second default is divided by the first, and an arm by both. "
            f"Intervals are {EACH:.1%}, so that an arm's two hold together at {CONFIDENCE:.0%}."
        )
        report.tables.append(ReportTable(title, ["Arm", unit, "Ratio", "Verdict"], rows, note))
        report.ratio_charts.append(RatioChart(f"{title} ÷ the default's", ratios))


def _both_defaults(values: dict[str, dict[int, float]]) -> dict[int, float]:
    again = values.get(AGAIN, {})
    return {round_: math.sqrt(a * again.get(round_, a)) for round_, a in values[DEFAULT].items()}


def _ratios_of(values: dict[str, dict[int, float]]) -> dict[str, Interval | None]:
    first, both = values[DEFAULT], _both_defaults(values)
    return {
        name: paired_ratio(pairs(own, first if name == AGAIN else both), EACH)
        for name, own in values.items()
        if name != DEFAULT
    }


def _in_words(title: str, judged: dict[str, Any]) -> str:
    if not judged["verdict"]:
        return f"{title.lower()} unknown"
    return f"{title.lower()} {times(judged['ratio'])}× the default's, {judged['verdict']}"


def add_cache_cost(report: Report, run: LabRun, series: Sequence[str]) -> None:
    rows = []
    for name in series:
        samples = [sample.metrics for sample in run.labelled(series=name)]
        if not (misses := [figures for figures in samples if not is_cache_hit(figures)]):
            continue
        before = mean([(figures.phases_ms or {}).get("cache", 0) for figures in misses])
        after = mean([figures.after_ms.get("parking", 0) for figures in misses])
        rows.append([name, str(len(misses)), shown(before, number), shown(after, number)])
        report.results["arms"][name] |= keyed("cache_ms", before) | keyed("parking_ms", after)
    header = ["Arm", "Misses", "Before the first token, ms", "Parking after the answer, ms"]
    note = "Means of the cache phase, and of work that no figure of the reply includes."
    report.tables.append(ReportTable("What the cache costs a miss", header, rows, note))
