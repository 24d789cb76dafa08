"""Small F32 GGUFs of random weights, one for each way in which a model remembers."""

import gguf
import numpy as np

from tests.support.checkpoints import MARKERS, TEMPLATE

WIDTH, INNER, HEADS, HEAD, LAYERS, WINDOW = 32, 64, 2, 16, 2, 12
# The tokens are letters, and a space as a byte-level vocabulary spells it.
TOKENS = [*MARKERS, *"abcdefghijklmnopqrstuvwxyz:Ġ", "ab"]
KINDS = {"plain": "llama", "recurrent": "mamba", "hybrid": "lfm2", "window": "gemma2"}

_ATTENTION = {f"attn_{name}.weight": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")}
_NORM = {"attn_norm.weight": (WIDTH,)}
_FEED_FORWARD = _NORM | {
    "ffn_norm.weight": (WIDTH,),
    "ffn_gate.weight": (INNER, WIDTH),
    "ffn_up.weight": (INNER, WIDTH),
    "ffn_down.weight": (WIDTH, INNER),
}
_CONVOLUTION = {
    "shortconv.conv.weight": (WIDTH, 3),
    "shortconv.in_proj.weight": (3 * WIDTH, WIDTH),
    "shortconv.out_proj.weight": (WIDTH, WIDTH),
}
_STATE_SPACE = {
    "ssm_in.weight": (2 * INNER, WIDTH),
    "ssm_conv1d.weight": (INNER, 4),
    "ssm_conv1d.bias": (INNER,),
    "ssm_x.weight": (4 + 2 * 16, INNER),
    "ssm_dt.weight": (INNER, 4),
    "ssm_dt.bias": (INNER,),
    "ssm_a": (INNER, 16),
    "ssm_d": (INNER,),
    "ssm_out.weight": (WIDTH, INNER),
}
_HEAD_NORMS = {"attn_q_norm.weight": (HEAD,), "attn_k_norm.weight": (HEAD,)}
_POST_NORMS = {"post_attention_norm.weight": (WIDTH,), "post_ffw_norm.weight": (WIDTH,)}
_LAYERS = {
    "plain": [_FEED_FORWARD | _ATTENTION] * LAYERS,
    "recurrent": [_NORM | _STATE_SPACE] * LAYERS,
    "hybrid": [_FEED_FORWARD | _CONVOLUTION, _FEED_FORWARD | _ATTENTION | _HEAD_NORMS],
    "window": [_FEED_FORWARD | _ATTENTION | _POST_NORMS] * LAYERS,
}


def write_random_model(path, kind, seed=0, tokens=TOKENS, context=1024, window=WINDOW):
    writer = gguf.GGUFWriter(path, KINDS[kind])
    writer.add_context_length(context)
    if kind == "window":
        writer.add_sliding_window(window)
        writer.add_sliding_window_pattern([True, False])
    _describe(writer, kind)
    _add_tokenizer(writer, tokens)
    last_norm = "token_embd_norm" if kind == "hybrid" else "output_norm"
    shapes = {"token_embd.weight": (len(tokens), WIDTH), f"{last_norm}.weight": (WIDTH,)}
    if kind != "window":
        shapes["output.weight"] = (len(tokens), WIDTH)
    for number, layer in enumerate(_LAYERS[kind]):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        weights = random.normal("norm" in name, 0.25, shape).astype(np.float32)
        if name == "token_embd.weight" and kind == "window":
            # These are the output weights too, and large ones would repeat the last token.
            weights /= 8
        writer.add_tensor(name, -abs(weights) if name.endswith("ssm_a") else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _describe(writer, kind):
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_layer_norm_rms_eps(1e-5)
    if kind == "recurrent":
        writer.add_feed_forward_length(0)
        writer.add_head_count(0)
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(INNER)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
        return
    writer.add_feed_forward_length(INNER)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv([0, HEADS] if kind == "hybrid" else HEADS)
    if kind == "hybrid":
        writer.add_shortconv_l_cache(3)


def _add_tokenizer(writer, tokens):
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    writer.add_token_types([control if token in MARKERS else normal for token in tokens])
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)
