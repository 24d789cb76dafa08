"""Asking the engine for a context: its size, and the precision of its cells."""

from typing import Any

import llama_cpp

from splitsecond.protocol import MAX_PREFILL_CHUNK
from splitsecond.worker.backend import MOST_OUTPUTS, ComputeError
from splitsecond.worker.llama.model import Model

_CELL_BLOCK = 256  # the engine rounds the pool up to this, but not the batch that it allows


def open_context(model: Model, cells: int, sequences: int, *, exact: bool) -> Any:
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = max(cells, _CELL_BLOCK)
    params.n_batch = MAX_PREFILL_CHUNK
    params.n_seq_max = sequences
    params.n_outputs_max = MOST_OUTPUTS
    params.kv_unified = True
    if exact:
        params.type_k = params.type_v = llama_cpp.GGML_TYPE_F32
        params.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if not (handle := llama_cpp.llama_init_from_model(model.handle, params)):
        raise ComputeError(
            f"it cannot make a context of {cells:,} tokens. "
            "If memory is short, try a smaller --context"
        )
    return handle
