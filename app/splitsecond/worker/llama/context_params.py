"""Asking the engine for a context: its size, and the precision of its cells."""

from typing import Any

import llama_cpp

from splitsecond.protocol.sampling_params import MAX_PREFILL_CHUNK
from splitsecond.worker.backend import MAX_LOGITS, ComputeError
from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.loading.fit import CELL_BLOCK, attention_of

_KV_TYPES = {
    "f32": llama_cpp.GGML_TYPE_F32,
    "f16": llama_cpp.GGML_TYPE_F16,
    "q8_0": llama_cpp.GGML_TYPE_Q8_0,
    "q4_0": llama_cpp.GGML_TYPE_Q4_0,
}
_FLASH_TYPES = {
    "auto": llama_cpp.LLAMA_FLASH_ATTN_TYPE_AUTO,
    "on": llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED,
    "off": llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED,
}


def open_context(model: LlamaModel, cells: int, sequences: int, *, exact: bool) -> Any:
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = max(cells, CELL_BLOCK)  # it rounds the pool up, but not the batch that it allows
    params.n_batch = MAX_PREFILL_CHUNK
    params.n_seq_max = sequences
    params.n_outputs_max = MAX_LOGITS
    params.kv_unified = True
    kv_cache, flash = attention_of(model.devices, exact=exact)
    params.type_k = params.type_v = _KV_TYPES[kv_cache]
    params.flash_attn_type = _FLASH_TYPES[flash]
    if handle := llama_cpp.llama_init_from_model(model.handle, params):
        return handle
    if any("does not divide" in e or "requires flash_attn" in e for e in model.log.errors):
        raise ComputeError(f"its attention cannot use a {kv_cache} cache. Omit --kv-cache")
    raise ComputeError(
        f"it cannot make a context of {cells:,} tokens. If memory is short, try a smaller --context"
    )
