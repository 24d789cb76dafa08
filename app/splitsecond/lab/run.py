"""A run as it is kept: what was measured, on what, and every sample. Results derive from it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field

from splitsecond.metrics.figures import Figures
from splitsecond.protocol.model import Hardware, Model
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.records import Id

RUN_VERSION = 1
MEASURED = "measured"

RunState = Literal["running", "done", "stopped", "failed"]


@dataclass(frozen=True)
class Label:
    """A request's place in an experiment."""

    series: str = ""  # the arm, or the side
    # The prompt's size, the depth, the users, or the workload. A number in quotes is a number.
    setting: Annotated[int | str, Field(union_mode="left_to_right")] = ""
    round: int = 0
    role: str = MEASURED  # any other says what it prepared for, or ran beside


@dataclass(frozen=True)
class Sample:
    label: Label
    sent_ms: float  # since the run began
    metrics: Figures
    gaps_ms: list[float]
    text: str
    error: str | None = None

    @property
    def is_spoilt(self) -> bool:
        """A suspension spoils a sample's times. Of the ruler's, only the counts are used."""
        was_suspended = self.metrics.suspended_ms or (self.metrics.phases_ms or {}).get("suspended")
        return bool(was_suspended) and self.label.role != "ruler"

    def was_cut(self, prompt_tokens: int) -> bool:
        """Some servers drop a prompt's start, unasked, to make it fit."""
        return (self.metrics.prompt_tokens or 0) < 0.8 * prompt_tokens

    def fell_short(self, tokens: int) -> bool:
        """A server that does not take `ignore_eos` may end a reply at once."""
        return self.metrics.tokens is not None and self.metrics.tokens < 0.8 * tokens


@dataclass(frozen=True)
class Subject:
    """One of the engines or servers in a run."""

    name: str
    model: Model
    settings: SamplingParams


@dataclass
class LabRun:
    id: Id
    lab: str
    started_at: AwareDatetime
    plan: dict[str, Any]
    seed: int  # of the prompts and their order
    hardware: Hardware
    versions: dict[str, str]
    state: RunState = "running"
    error: str | None = None
    took_s: Annotated[float, Field(ge=0)] = 0
    subjects: list[Subject] = field(default_factory=list)
    not_started: dict[str, str] = field(default_factory=dict)  # arms, each with its reason
    other_requests: int = 0  # that the server took meanwhile
    samples: list[Sample] = field(default_factory=list)
    version: int = RUN_VERSION

    def labelled(self, role: str = MEASURED, **label: object) -> list[Sample]:
        wanted = (label | {"role": role}).items()
        found = (s for s in self.samples if all(getattr(s.label, k) == v for k, v in wanted))
        return [sample for sample in found if not sample.is_spoilt]

    def settings(self) -> list[int]:
        """Those that have a measured sample, from the least."""
        return sorted(
            {s.label.setting for s in self.labelled() if isinstance(s.label.setting, int)}
        )


def figures(samples: list[Sample], key: str) -> list[float]:
    """One of each sample's times or rates, where it is known."""
    return [value for sample in samples if (value := getattr(sample.metrics, key))]


def by_round(samples: list[Sample], key: str) -> dict[int, float]:
    return {s.label.round: value for s in samples if (value := getattr(s.metrics, key))}


def pairs(firsts: dict[int, float], seconds: dict[int, float]) -> list[tuple[float, float]]:
    return [(value, seconds[round_]) for round_, value in firsts.items() if round_ in seconds]


def total_rate(samples: list[Sample]) -> float | None:
    """All their tokens, over the time from the first request to the last text."""
    if not samples or any(sample.metrics.tokens is None for sample in samples):
        return None
    ends_ms = [sample.sent_ms + (sample.metrics.total_ms or 0) for sample in samples]
    took_ms = max(ends_ms) - min(sample.sent_ms for sample in samples)
    return 1000 * sum(s.metrics.tokens or 0 for s in samples) / took_ms if took_ms else None
