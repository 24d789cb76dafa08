"""How large each part of a model is, going by its file's header."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

EXPERTS = re.compile(r"\.ffn_(up|down|gate|gate_up)_(ch|)exps")  # as llama.cpp's --cpu-moe has it
_BLOCK = re.compile(r"blk\.(\d+)\.")


@dataclass(frozen=True)
class Header:
    texts: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, list[int]] = field(default_factory=dict)  # one, or one for each layer
    tensor_bytes: dict[str, int] = field(default_factory=dict)

    def number(self, key: str, layer: int = 0) -> int:
        """0 if there is none. A key that starts with a dot is the architecture's."""
        prefix = self.texts.get("general.architecture", "") if key.startswith(".") else ""
        values = self.numbers.get(prefix + key, [0])
        return values[min(layer, len(values) - 1)]


@dataclass(frozen=True)
class Layer:
    weight_bytes: int  # its experts' too
    expert_bytes: int = 0
    cell_values: int = 0  # the keys and values that it keeps of each token
    state_values: int = 0  # the running state that it keeps of each sequence


@dataclass(frozen=True)
class ModelSizes:
    layers: tuple[Layer, ...]  # the output is the last, as the engine counts them
    input_bytes: int  # they stay on the CPU
    tied_bytes: int = 0  # of the input, which an output layer on a GPU needs a copy of
    heads: int = 0


def sizes_of(header: Header) -> ModelSizes:
    blocks: defaultdict[int, dict[str, int]] = defaultdict(dict)
    output_bytes = input_bytes = 0
    for name, size in header.tensor_bytes.items():
        if block := _BLOCK.match(name):
            blocks[int(block[1])][name] = size
        elif name.startswith("output"):
            output_bytes += size
        else:
            input_bytes += size
    layers = [_layer(header, number, tensors) for number, tensors in sorted(blocks.items())]
    sizes = header.tensor_bytes
    tied_bytes = 0 if "output.weight" in sizes else sizes.get("token_embd.weight", 0)
    heads = header.number(".attention.head_count")
    return ModelSizes((*layers, Layer(output_bytes)), input_bytes, tied_bytes, heads)


def _layer(header: Header, number: int, tensors: dict[str, int]) -> Layer:
    # Some models' last layers read the cells of earlier ones.
    own_cells = header.number(".block_count") - header.number(".attention.shared_kv_layers")
    attends = number < own_cells and any(".attn_output." in name for name in tensors)
    return Layer(
        sum(tensors.values()),
        sum(size for name, size in tensors.items() if EXPERTS.search(name)),
        _cell_values(header, number) if attends else 0,
        _state_values(header) if any(".ssm_" in name for name in tensors) else 0,
    )


def _cell_values(header: Header, layer: int) -> int:
    heads = header.number(".attention.head_count", layer)
    is_grouped = any(key.endswith(".attention.head_count_kv") for key in header.numbers)
    kv_heads = header.number(".attention.head_count_kv", layer) if is_grouped else heads

    def length(of: str) -> int:
        """Where windowed layers have another, the smaller: a guess must not refuse a model."""
        given = (header.number(f".attention.{of}_length{kind}") for kind in ("", "_swa"))
        return min(filter(None, given), default=header.number(".embedding_length") // (heads or 1))

    is_latent = header.number(".attention.key_length_mla")  # its values are a part of its keys
    return kv_heads * (length("key") + (0 if is_latent else length("value")))


def _state_values(header: Header) -> int:
    kernel, inner, state, groups = (
        header.number(f".ssm.{name}")
        for name in ("conv_kernel", "inner_size", "state_size", "group_count")
    )
    return max(0, kernel - 1) * (inner + 2 * groups * state) + state * inner
