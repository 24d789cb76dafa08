"""The tensors of a checkpoint, named and typed for GGUF but not yet read."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from splitsecond.errors import PlainError
from splitsecond.models.convert.checkpoint import Checkpoint
from splitsecond.models.convert.llama import LlamaConfig

_DTYPES: dict[str, np.dtype[Any]] = {
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
}
_LAYER_WEIGHTS = (
    *("attn_norm", "attn_q", "attn_k", "attn_v", "attn_output"),
    *("ffn_norm", "ffn_gate", "ffn_up", "ffn_down"),
)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    precision: str
    source: Callable[[], NDArray[Any]]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * _DTYPES[self.precision].itemsize

    def declare(self, writer: gguf.GGUFWriter) -> None:
        kind = gguf.GGMLQuantizationType[self.precision]
        writer.add_tensor_info(self.name, self.shape, _DTYPES[self.precision], self.nbytes, kind)

    def read(self) -> NDArray[Any]:
        return self.source().astype(_DTYPES[self.precision], copy=False)


def list_tensors(checkpoint: Checkpoint, precision: str | None) -> list[Tensor]:
    """Matrices get `precision`, or keep their own. Vectors are always F32, as the engine needs."""
    config = checkpoint.config
    tensors = [t for file in checkpoint.weight_files() for t in _tensors(file, config, precision)]
    if config.rope.rope_type == "llama3":
        shape = (config.head_size // 2,)
        tensors.append(Tensor("rope_freqs.weight", shape, "F32", config.rope_divisors))

    needed = {"token_embd", "output_norm"} | (set() if config.tie_word_embeddings else {"output"})
    needed |= {
        f"blk.{n}.{name}" for n in range(config.num_hidden_layers) for name in _LAYER_WEIGHTS
    }
    if missing := needed - {tensor.name.removesuffix(".weight") for tensor in tensors}:
        raise PlainError(
            f"{checkpoint.label} lacks weights, such as {min(missing)}. "
            "Is one of its safetensors files missing?"
        )
    return tensors


def _tensors(file: Path, config: LlamaConfig, precision: str | None) -> Iterator[Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    try:
        weights = safe_open(file, framework="numpy")
    except SafetensorError as error:
        raise PlainError(f"{file} is truncated or damaged. Download it again.") from error
    for key in weights.offset_keys():
        if key.endswith(".inv_freq"):  # older checkpoints saved this; the engine derives it
            continue
        header = weights.get_slice(key)
        shape, own = tuple(header.get_shape()), header.get_dtype()
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        if name is None or own not in _DTYPES:
            raise PlainError(f"{file} holds {key} ({own}), which we cannot convert. Use a GGUF.")
        stored = "F32" if len(shape) == 1 else precision or own
        yield Tensor(name, shape, stored, partial(_read, file, key, config))


def _read(file: Path, key: str, config: LlamaConfig) -> NDArray[Any]:
    with safe_open(file, framework="numpy") as weights:
        return config.in_gguf_order(key, weights.get_tensor(key))
