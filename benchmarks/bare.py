"""The ceiling: `llama_decode` in a loop at the library's defaults, with nothing around it."""

import time
from pathlib import Path

import llama_cpp

from splitsecond.worker.llama.model import Model

CONTEXT = 8192


class BareEngine:
    def __init__(self, path: Path) -> None:
        self._model = Model(path, lambda _fraction: None)
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = CONTEXT
        self._context = llama_cpp.llama_init_from_model(self._model.handle, params)
        self.prefill_rate(512, threads=2)  # warms up

    def prefill_rate(self, tokens: int, threads: int) -> float:
        llama_cpp.llama_set_n_threads(self._context, threads, threads)
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)
        return tokens / self._seconds_for(tokens)

    def decode_rate(self, prompt_tokens: int, steps: int, threads: int) -> float:
        self.prefill_rate(prompt_tokens, threads)
        return steps / sum(self._seconds_for(1) for _ in range(steps))

    def _seconds_for(self, count: int) -> float:
        tokens = (llama_cpp.llama_token * count)(*range(1000, 1000 + count))
        started = time.perf_counter()
        if llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(tokens, count)):
            raise RuntimeError("llama_decode failed")
        llama_cpp.llama_synchronize(self._context)
        return time.perf_counter() - started
