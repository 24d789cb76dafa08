"""Small random-weight checkpoints as transformers saves them, and forward passes in NumPy."""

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


EDGE, PATCH, WIDTH, INNER, HEADS, SCALE = 32, 4, 48, 80, 3, 2
MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.5]
TOWER = {
    "image_size": EDGE,
    "patch_size": PATCH,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_hidden_layers": 2,
    "layer_norm_eps": 0.01,
}
PICTURE_TEMPLATE = "{% for part in messages[0].content %}{{ part.text or '<image>' }}{% endfor %}"
PICTURE_MARKERS = ("<fake_token_around_image>", "<global-img>", "<end_of_utterance>")

_TOWER = "model.vision_model"
_PROJECTION = "model.connector.modality_projection.proj"


def write_idefics3(folder, *, markers=PICTURE_MARKERS, tower=TOWER, **changes):
    """Return the language model's config, and all the weights under a Llama's names."""
    text, weights = write_checkpoint(folder, tokenizer=_tokenizer(markers))
    for file in folder.glob("*.safetensors"):
        file.unlink()
    vision = _random_tower_weights(text["hidden_size"])
    nested = {name.replace("model.", "model.text_model."): w for name, w in weights.items()}
    stored = {name: w.astype(ml_dtypes.bfloat16) for name, w in (nested | vision).items()}
    save_file(stored, folder / "model.safetensors")
    config = {"model_type": "idefics3", "text_config": text, "vision_config": tower}
    for name, content in {
        "config": config | {"scale_factor": SCALE} | changes,
        "chat_template": {"chat_template": PICTURE_TEMPLATE},
        "preprocessor_config": {
            "image_mean": MEAN,
            "image_std": DEVIATION,
            "size": {"longest_edge": 4 * EDGE},
            "max_image_size": {"longest_edge": EDGE},
        },
    }.items():
        (folder / f"{name}.json").write_bytes(orjson.dumps(content))
    return text, weights | {name: stored[name].astype(np.float64) for name in vision}


def _tokenizer(markers):
    tokenizer = byte_level_tokenizer()
    vocabulary, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    vocabulary["ĊĊ"] = len(vocabulary)
    added += [added[0] | {"id": len(vocabulary) + n, "content": m} for n, m in enumerate(markers)]
    return tokenizer


def _random_tower_weights(text_width):
    layer = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    layer |= {"mlp.fc1": (INNER, WIDTH), "mlp.fc2": (WIDTH, INNER)}
    layer |= {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)}
    biased = {f"encoder.layers.{n}.{name}": size for n in range(2) for name, size in layer.items()}
    biased |= {"embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH), "post_layernorm": (WIDTH,)}
    shapes = {f"{_TOWER}.{name}.weight": shape for name, shape in biased.items()}
    shapes |= {f"{_TOWER}.{name}.bias": shape[:1] for name, shape in biased.items()}
    shapes[f"{_TOWER}.embeddings.position_embedding.weight"] = ((EDGE // PATCH) ** 2, WIDTH)
    shapes[f"{_PROJECTION}.weight"] = (text_width, WIDTH * SCALE**2)
    random = np.random.default_rng(1)
    return {name: random.normal("norm" in name, 0.15, shape) for name, shape in shapes.items()}


def tile_embeddings(weights, rgb):
    """Run SigLIP in transformers' layout, then join and project neighbouring patches."""
    side, head = EDGE // PATCH, WIDTH // HEADS

    def linear(x, name):
        matrix = weights[f"{name}.weight"]
        return x @ matrix.reshape(len(matrix), -1).T + weights.get(f"{name}.bias", 0)

    def norm(x, name):
        scale = np.sqrt(x.var(-1, keepdims=True) + TOWER["layer_norm_eps"])
        centred = x - x.mean(-1, keepdims=True)
        return centred / scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def heads(x, name):
        return linear(x, name).reshape(-1, HEADS, head).swapaxes(0, 1)

    pixels = (rgb / 255 - MEAN) / DEVIATION
    patches = pixels.reshape(side, PATCH, side, PATCH, 3).transpose(0, 2, 4, 1, 3)
    x = linear(patches.reshape(side**2, -1), f"{_TOWER}.embeddings.patch_embedding")
    x = x + weights[f"{_TOWER}.embeddings.position_embedding.weight"]
    for layer in (f"{_TOWER}.encoder.layers.0", f"{_TOWER}.encoder.layers.1"):
        normed = norm(x, f"{layer}.layer_norm1")
        q, k, v = (heads(normed, f"{layer}.self_attn.{name}_proj") for name in "qkv")
        attention = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(head))
        mixed = attention / attention.sum(-1, keepdims=True) @ v
        x = x + linear(mixed.swapaxes(0, 1).reshape(-1, WIDTH), f"{layer}.self_attn.out_proj")
        up = linear(norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
        gelu = up / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3)))
        x = x + linear(gelu, f"{layer}.mlp.fc2")
    blocks = norm(x, f"{_TOWER}.post_layernorm").reshape(-1, SCALE, side // SCALE, SCALE, WIDTH)
    return linear(blocks.swapaxes(1, 2).reshape(-1, WIDTH * SCALE**2), _PROJECTION)
