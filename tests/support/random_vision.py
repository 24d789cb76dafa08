"""Small F32 models and projectors of random weights, which read tiles unlike SmolVLM does."""

import gguf
import numpy as np

from tests.support.checkpoints import MARKERS, TEMPLATE
from tests.support.random_models import HEAD, HEADS, INNER, TOKENS, WIDTH

PATCH = 4
TOKEN_EDGE = 2 * PATCH  # The edge is in pixels.
# Both lay tiles out as grids. The second has a running state too.
GRID_KINDS = ("qwen2vl", "qwen35")

_CONTROLS = [*MARKERS, "<|vision_start|>", "<|vision_end|>", "<|image>", "<image|>"]
_TOKENS = [*TOKENS, *_CONTROLS[len(MARKERS) :]]
_FEED_FORWARD = {"ffn_up": (INNER, WIDTH), "ffn_down": (WIDTH, INNER)}
_ATTENTION = dict.fromkeys(["attn_q", "attn_k", "attn_v"], (WIDTH, WIDTH))
_LAYER = _FEED_FORWARD | {"attn_norm": (WIDTH,), "ffn_gate": (INNER, WIDTH)}
_QWEN2 = _LAYER | _ATTENTION | {"attn_output": (WIDTH, WIDTH), "ffn_norm": (WIDTH,)}
_GATED = _ATTENTION | {
    "attn_q": (2 * WIDTH, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "attn_q_norm": (HEAD,),
    "attn_k_norm": (HEAD,),
}
_DELTA_NET = {
    "attn_qkv": (3 * WIDTH, WIDTH),
    "attn_gate": (WIDTH, WIDTH),
    "ssm_conv1d": (3 * WIDTH, 4),
    "ssm_beta": (HEADS, WIDTH),
    "ssm_alpha": (HEADS, WIDTH),
    "ssm_norm": (HEAD,),
    "ssm_out": (WIDTH, WIDTH),
}
_LAYERS = {
    "qwen2vl": [_QWEN2] * 2,
    "qwen35": [_LAYER | {"post_attention_norm": (WIDTH,)} | own for own in (_DELTA_NET, _GATED)],
    "llama": [_QWEN2] * 2,
}


def write_language_model(path, kind):
    writer = gguf.GGUFWriter(path, kind)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(INNER)
    writer.add_block_count(2)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if kind in GRID_KINDS:
        writer.add_rope_dimension_sections([4, 2, 2, 0])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(_TOKENS)
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    writer.add_token_types([control if token in _CONTROLS else normal for token in _TOKENS])
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)
    shapes = dict.fromkeys(["token_embd", "output"], (len(_TOKENS), WIDTH))
    shapes["output_norm"] = (WIDTH,)
    for number, layer in enumerate(_LAYERS[kind]):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()}
    if kind == "qwen35":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(WIDTH)
        writer.add_ssm_state_size(HEAD)
        writer.add_ssm_time_step_rank(HEADS)
        writer.add_ssm_group_count(HEADS)
        writer.add_full_attention_interval(2)
        shapes |= {"blk.0.ssm_dt.bias": (HEADS,), "blk.0.ssm_a": (HEADS,)}
    return _finished(writer, shapes, path)


def write_grid_projector(path, width=WIDTH, kind="qwen2vl_merger"):
    """Write a Qwen2-VL projector: one tile, with a token for each `TOKEN_EDGE` pixel square."""
    writer = _projector(path, kind, layers=1)
    layer = _ATTENTION | _FEED_FORWARD | {"attn_out": (WIDTH, WIDTH)}
    layer |= {"ln1": (WIDTH,), "ln2": (WIDTH,)}
    biased = {f"v.blk.0.{name}": shape for name, shape in layer.items()}
    biased |= {"mm.0": (INNER, 4 * WIDTH), "mm.2": (width, INNER), "v.post_ln": (WIDTH,)}
    kernels = dict.fromkeys(
        ["v.patch_embd.weight", "v.patch_embd.weight.1"], (WIDTH, 3, PATCH, PATCH)
    )
    return _finished(writer, _with_biases(biased) | kernels, path)


def write_non_causal_projector(path):
    """Write a Gemma 4 projector, whose tile has up to 1,120 tokens that attend to each other."""
    writer, values = _projector(path, "gemma4uv", layers=0), 3 * TOKEN_EDGE**2
    writer.add_vision_projector_scale_factor(2)
    biased = {"v.patch_norm.1": (values,), "v.patch_norm.2": (WIDTH,), "v.patch_norm.3": (WIDTH,)}
    shapes = _with_biases(biased | {"v.patch_embd": (WIDTH, values)})
    shapes["v.position_embd.weight"] = (2, 1120, WIDTH)
    return _finished(writer, shapes | {"mm.input_projection.weight": (WIDTH, WIDTH)}, path)


def _projector(path, kind, layers):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(kind)
    writer.add_vision_embedding_length(WIDTH)
    writer.add_vision_feed_forward_length(INNER)
    writer.add_vision_projection_dim(WIDTH)
    writer.add_vision_block_count(layers)
    writer.add_vision_head_count(HEADS)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_size(8 * TOKEN_EDGE)
    writer.add_vision_patch_size(PATCH)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    return writer


def _with_biases(shapes):
    weights = {f"{name}.weight": shape for name, shape in shapes.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in shapes.items()}


def _finished(writer, shapes, path):
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = random.normal("norm" in name, 0.25, shape).astype(np.float32)
        writer.add_tensor(name, -abs(weights) if name.endswith("ssm_a") else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
