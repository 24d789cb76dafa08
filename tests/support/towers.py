"""A small Idefics3 of random weights as transformers would save it, and its tower in NumPy."""

import ml_dtypes
import numpy as np
import orjson
from safetensors.numpy import save_file

from tests.support.checkpoints import byte_level_tokenizer, write_checkpoint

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
    vision = _random_weights(text["hidden_size"])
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


def _random_weights(text_width):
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
