"""What answers a request: the model, here or on another server, and the machine."""

from dataclasses import dataclass
from typing import Literal

from splitsecond.protocol.quantities import PositiveCount
from splitsecond.protocol.sampling_params import Constraint

NO_PICTURES = "This model cannot see pictures. Switch to one that can, or leave them out."
# The servers that are known to enforce these. Another might ignore one, and answer freely.
_ENFORCED_BY = {"grammar": ("splitsecond", "llama-server"), "regex": ("splitsecond", "SGLang")}


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str
    quant: str
    engine: str
    device: str
    threads: int
    yields_threads: bool  # whether it uses fewer while other programs are busy
    context: int  # the most tokens that one conversation may hold
    draft_model: str | None = None
    sees_pictures: bool = False
    kv_cache: str | None = None  # the type of its cells, if it has any
    flash_attention: bool | None = None


@dataclass(frozen=True, slots=True)
class RemoteModel:
    """What another server says of its model, which may be no more than a name."""

    name: str
    server: str  # its host and port
    software: Literal["splitsecond", "llama-server", "vLLM", "SGLang"] | None = None
    quant: str | None = None
    context: PositiveCount | None = None


Model = ModelInfo | RemoteModel


def chooses_prefill(model: Model) -> bool:
    """Whether a request can say how its prompt is to be read."""
    return isinstance(model, ModelInfo) or model.software == "splitsecond"


def why_not_enforced(constraint: Constraint, model: RemoteModel) -> str | None:
    if constraint.kind == "json_schema" or model.software in _ENFORCED_BY[constraint.kind]:
        return None
    return f"{model.server} is not known to enforce a {constraint.kind}."


def is_blind(model: Model) -> bool:
    """Another server is left to answer for itself."""
    return isinstance(model, ModelInfo) and not model.sees_pictures


@dataclass(frozen=True, slots=True)
class Hardware:
    system: str
    cpu: str
    cores: int | None
    memory_bytes: int
