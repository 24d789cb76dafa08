"""The fastest possible engine: `llama_decode` in a loop at its defaults, with no sampler."""

import time
from collections.abc import Sequence
from pathlib import Path

import llama_cpp

from splitsecond.worker.llama.model import LlamaModel

CONTEXT = 8192


class BareEngine:
    def __init__(self, path: Path) -> None:
        self._model = LlamaModel(path, lambda _fraction: None)
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = CONTEXT
        self._context = llama_cpp.llama_init_from_model(self._model.handle, params)
        self.prefill_rate(512, threads=2)  # This is a warm-up.

    def prefill_rate(self, tokens: int, threads: int) -> float:
        llama_cpp.llama_set_n_threads(self._context, threads, threads)
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)
        started = time.perf_counter()
        self._decode(range(1000, 1000 + tokens))
        return tokens / (time.perf_counter() - started)

    def decode_rate(self, prompt_tokens: int, steps: int, threads: int) -> float:
        self.prefill_rate(prompt_tokens, threads)
        started = time.perf_counter()
        for _ in range(steps):
            self._decode([1000])
        return steps / (time.perf_counter() - started)

    def _decode(self, tokens: Sequence[int]) -> None:
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        if llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(array, len(array))):
            raise RuntimeError("llama_decode failed")
        llama_cpp.llama_synchronize(self._context)
