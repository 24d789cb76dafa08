"""A small Llama of random weights as transformers would save it, and its forward pass in NumPy."""

import ml_dtypes
import numpy as np
import orjson
from safetensors.numpy import save_file

MARKERS = ["<|start|>", "<|end|>"]
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}: {{ m.content }}<|end|>{% endfor %}"
    "<|start|>assistant:"
)
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}


def bpe(vocabulary, merges, *, byte_fallback=False, **stages):
    tokens = [*MARKERS, *vocabulary, *("".join(pair) for pair in merges)]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": text, "special": True, **flags} for i, text in enumerate(MARKERS)
        ],
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": merges,
            "byte_fallback": byte_fallback,
        },
        **stages,
    }


def byte_level_tokenizer(pre_tokenizer=BYTE_LEVEL):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = map(chr, [*printable, *range(256, 512 - len(printable))])
    merges = [("Ġ", "a"), ("1", "2"), ("12", "3"), ("123", "4"), ("Ġ", "1"), (".", "Ċ"), ("'", "S")]
    return bpe(alphabet, merges, pre_tokenizer=pre_tokenizer)


def write_checkpoint(folder, *, tokenizer=None, generation=None, template=TEMPLATE, **changes):
    config = CONFIG | changes
    weights = _random_weights(config)
    folder.mkdir(parents=True)
    names = sorted(weights)
    for shard in (1, 2):
        part = {name: weights[name] for name in names[shard - 1 :: 2]}
        save_file(part, folder / f"model-0000{shard}-of-00002.safetensors")
    special = {"bos_token": MARKERS[0], "eos_token": MARKERS[1], "chat_template": template}
    for name, content in {
        "config": config,
        "generation_config": generation or {},
        "tokenizer": tokenizer or byte_level_tokenizer(),
        "tokenizer_config": special,
    }.items():
        (folder / f"{name}.json").write_bytes(orjson.dumps(content, option=orjson.OPT_INDENT_2))
    return config, {name: tensor.astype(np.float64) for name, tensor in weights.items()}


def _random_weights(config):
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], _head_size(config)
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    layer = {
        "input_layernorm.weight": (hidden,),
        "post_attention_layernorm.weight": (hidden,),
        "mlp.gate_proj.weight": (inner, hidden),
        "mlp.up_proj.weight": (inner, hidden),
        "mlp.down_proj.weight": (hidden, inner),
        "self_attn.q_proj.weight": (queries, hidden),
        "self_attn.k_proj.weight": (keys, hidden),
        "self_attn.v_proj.weight": (keys, hidden),
        "self_attn.o_proj.weight": (hidden, queries),
    }
    if config.get("attention_bias"):
        sizes = {"q": queries, "k": keys, "v": keys, "o": hidden}
        layer |= {f"self_attn.{name}_proj.bias": (size,) for name, size in sizes.items()}
    shapes = {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
    shapes["model.norm.weight"] = (hidden,)
    shapes["model.embed_tokens.weight"] = (config["vocab_size"], hidden)
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (config["vocab_size"], hidden)
    random = np.random.default_rng(0)
    return {
        name: random.normal("norm" in name, 0.2, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }


def _head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def last_logits(config, weights, tokens, frequencies):
    """Run Llama in transformers' layout, with RoPE at the given frequencies."""
    count, head = len(tokens), _head_size(config)
    group = config["num_attention_heads"] // config["num_key_value_heads"]
    turns = np.exp(1j * np.outer(np.arange(count), frequencies))

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(x, name):
        scale = np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return x / scale * weights[f"{name}.weight"]

    def heads(x, name):
        return linear(x, name).reshape(count, -1, head).swapaxes(0, 1)

    def rotated(x):
        turned = (x[..., : head // 2] + 1j * x[..., head // 2 :]) * turns
        return np.concatenate([turned.real, turned.imag], -1)

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in ("model.layers.0", "model.layers.1"):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(normed, f"{layer}.self_attn.{name}_proj") for name in "qkv")
        scores = rotated(q) @ rotated(k).repeat(group, 0).swapaxes(1, 2) / np.sqrt(head)
        attention = np.tril(np.exp(scores))
        mixed = attention / attention.sum(-1, keepdims=True) @ v.repeat(group, 0)
        x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}.self_attn.o_proj")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normed, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    output = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
    return linear(norm(x, "model.norm"), output)[-1]
