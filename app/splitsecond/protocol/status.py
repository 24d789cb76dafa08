"""Whether an engine can answer now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from splitsecond.protocol.model import Model
from splitsecond.protocol.sampling_params import SamplingParams

Unloaded = Literal["warm", "cold"]  # a model with only its weights in memory, or with nothing
ModelState = Literal["active", Unloaded]


@dataclass(frozen=True, slots=True)
class Loading:
    """What is being done to get a model ready, and the share of it that is done, where known."""

    activity: str
    fraction: float | None = None
    kind: Literal["loading"] = "loading"


@dataclass(frozen=True, slots=True)
class Ready:
    """It takes requests. They wait first if the model is not active, or is being replaced."""

    model: Model
    defaults: SamplingParams = SamplingParams()
    state: ModelState = "active"
    loading: Loading | None = None  # this model, or the one that is to replace it
    kind: Literal["ready"] = "ready"

    @property
    def is_at_hand(self) -> bool:
        return self.state == "active" and not self.loading


@dataclass(frozen=True, slots=True)
class Failed:
    error: str
    kind: Literal["failed"] = "failed"


@dataclass(frozen=True, slots=True)
class Replaying:
    """No model is running, and recordings answer in its place."""

    kind: Literal["replaying"] = "replaying"


Status = Loading | Ready | Failed | Replaying
OnLoading = Callable[[Loading], None]
