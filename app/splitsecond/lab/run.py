"""A run as it is stored. Every result is derived from it, and each field is a JSON key."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field

from splitsecond.metrics.figures import Figures
from splitsecond.protocol.model import Hardware, Model
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.records import Id

RUN_VERSION = 1
MEASURED = "measured"
SIZING = "ruler"  # This is the stored role of the requests that build a `PromptSizer`.
OURS, THEIRS = "ours", "theirs"  # These are the series of a run with two servers.
MAX_COUNTS_APART = 0.05  # Two servers whose token counts differ by more did unequal work.

RunState = Literal["running", "done", "stopped", "failed"]


@dataclass(frozen=True)
class Label:
    """A request's place in an experiment."""

    series: str = ""  # This names the arm, the side or the user.
    # This is the prompt's size, the depth, the number of users or the workload's name.
    # A number in quotes is read as a number.
    setting: Annotated[int | str, Field(union_mode="left_to_right")] = ""
    round: int = 0
    role: str = MEASURED  # Other roles mark requests that prepare for these, or run beside them.


@dataclass(frozen=True)
class Sample:
    label: Label
    sent_ms: float  # It counts from the run's start.
    metrics: Figures
    gaps_ms: list[float]
    text: str
    error: str | None = None

    @property
    def is_spoilt(self) -> bool:
        """Return whether a suspension spoilt the times. A sizing sample's times are not used."""
        was_suspended = self.metrics.suspended_ms or (self.metrics.phases_ms or {}).get("suspended")
        return bool(was_suspended) and self.label.role != SIZING

    def was_cut(self, prompt_tokens: int) -> bool:
        """Return whether the prompt was truncated, as some servers do unasked to make it fit."""
        return (self.metrics.prompt_tokens or 0) < 0.8 * prompt_tokens

    def fell_short(self, tokens: int) -> bool:
        """Return whether the reply ended early, as it may if a server ignores `ignore_eos`."""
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
    seed: int  # It determines the prompts and their order.
    hardware: Hardware
    versions: dict[str, str]
    state: RunState = "running"
    error: str | None = None
    took_s: Annotated[float, Field(ge=0)] = 0
    subjects: list[Subject] = field(default_factory=list)
    not_started: dict[str, str] = field(default_factory=dict)  # These were skipped, with errors.
    other_requests: int = 0  # The server took these from other clients during the run.
    samples: list[Sample] = field(default_factory=list)
    version: int = RUN_VERSION

    def labelled(self, role: str = MEASURED, **label: object) -> list[Sample]:
        """Return the unspoilt samples whose labels have this role and these values."""
        wanted = (label | {"role": role}).items()
        found = (s for s in self.samples if all(getattr(s.label, k) == v for k, v in wanted))
        return [sample for sample in found if not sample.is_spoilt]

    def settings(self) -> list[int]:
        """Return the numeric settings that have a measured sample, in ascending order."""
        settings = {sample.label.setting for sample in self.labelled()}
        return sorted(setting for setting in settings if isinstance(setting, int))


def figures(samples: list[Sample], key: str) -> list[float]:
    """Return one time or rate from each sample that has it."""
    values = (getattr(sample.metrics, key) for sample in samples)
    return [value for value in values if value]


def by_round(samples: list[Sample], key: str) -> dict[int, float]:
    values = ((sample.label.round, getattr(sample.metrics, key)) for sample in samples)
    return {round_: value for round_, value in values if value}


def pairs(firsts: dict[int, float], seconds: dict[int, float]) -> list[tuple[float, float]]:
    return [(value, seconds[round_]) for round_, value in firsts.items() if round_ in seconds]


def total_rate(samples: list[Sample]) -> float | None:
    """Return the samples' total tokens per second, from the first request to the last text."""
    if not samples or any(sample.metrics.tokens is None for sample in samples):
        return None
    ends_ms = [sample.sent_ms + (sample.metrics.total_ms or 0) for sample in samples]
    took_ms = max(ends_ms) - min(sample.sent_ms for sample in samples)
    return 1000 * sum(s.metrics.tokens or 0 for s in samples) / took_ms if took_ms else None
