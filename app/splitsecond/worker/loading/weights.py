"""All that is read from a model's files. It stays in memory while the model is warm."""

from dataclasses import dataclass, replace
from pathlib import Path

from splitsecond.child.parent import Reporter
from splitsecond.child.wire import Launch
from splitsecond.errors import PlainError
from splitsecond.protocol.status import Loading
from splitsecond.settings import ALL_LAYERS, DEFAULT_CONTEXT_CAP, DeviceSettings, KvType
from splitsecond.worker.backend import ComputeError
from splitsecond.worker.llama.context import LlamaContext
from splitsecond.worker.llama.guarded_vocabulary import GuardedVocabulary
from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import LlamaVocabulary
from splitsecond.worker.loading import fit
from splitsecond.worker.loading.inspection import (
    RUNNING_SEQUENCES,
    SEQUENCES,
    available_memory,
    load_spec_of,
)


@dataclass(frozen=True)
class Weights:
    """One model's, with the context that they are to have."""

    model: LlamaModel
    vocabulary: LlamaVocabulary
    device: str
    cells: int
    sequences: int
    exact: bool
    kv_cache: KvType | None = None  # a recurrent model has no cells

    @property
    def limit(self) -> int:
        """The most tokens that one conversation may hold."""
        return min(self.cells, self.model.trained_context)

    def new_context(self) -> LlamaContext:
        model, cells, sequences = self.model, self.cells, self.sequences
        try:
            return LlamaContext(
                model, self.vocabulary, cells=cells, sequences=sequences, exact=self.exact
            )
        except ComputeError as error:
            raise PlainError(f"The engine cannot run {model.path}: {error}.") from error


def load_weights(launch: Launch, report: Reporter) -> Weights:
    """Raises `PlainError` before reading any, if they cannot fit."""
    settings = launch.settings
    spec, available = load_spec_of(launch), available_memory(settings.devices)
    layers = fit.gpu_layers(spec, available)
    devices = replace(settings.devices, gpu_layers=layers)
    model = LlamaModel(
        launch.path, lambda done: report(Loading("Loading the model", done)), devices
    )
    exact = settings.exact or model.quant == "F32"
    has_cells = any(layer.cell_values for layer in spec.sizes.layers)
    return Weights(
        model,
        GuardedVocabulary(model),
        fit.device_name(spec, available, layers),
        settings.context or min(model.trained_context, DEFAULT_CONTEXT_CAP),
        RUNNING_SEQUENCES if model.memory == "recurrent" else SEQUENCES,
        exact,
        fit.attention_of(devices, exact=exact)[0] if has_cells else None,
    )


def load_draft(path: Path, main: Weights) -> Weights:
    devices = DeviceSettings(ALL_LAYERS if main.model.devices.gpu_layers else 0)
    model = LlamaModel(path, lambda _done: None, devices)
    vocabulary = LlamaVocabulary(model)
    if "recurrent" in (main.model.memory, model.memory):
        raise PlainError(
            "A recurrent or hybrid model cannot take a guess back. Omit --draft-model."
        )
    if not vocabulary.agrees_with(main.vocabulary):
        raise PlainError(
            f"{model.name} cannot draft for {main.model.name}: they cut text into different "
            "tokens. Give --draft-model a smaller model of the same family."
        )
    cells = min(main.limit, model.trained_context)
    return Weights(model, vocabulary, main.device, cells, sequences=1, exact=False)
