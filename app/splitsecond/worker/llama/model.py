"""A model's weights, and what its file says about it."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path

import llama_cpp

from splitsecond.errors import PlainError
from splitsecond.worker.backend import Memory
from splitsecond.worker.llama.log import EngineLog
from splitsecond.worker.llama.weights import gains_from_copying

ENGINE = f"llama-cpp-python {llama_cpp.__version__}"

# What the engine's errors contain, and what that means for the person who chose the file.
_LOAD_FAILURES = {
    "not within the file bounds": "is truncated. Download it again.",
    "failed to read": "is truncated or damaged. Download it again.",
    "unknown model architecture": "has an architecture that this engine does not know.",
    "unknown pre-tokenizer": "has a tokenizer that this engine does not know.",
    "alloc": "does not fit in memory. Try a smaller model or quantisation.",
}


class Model:
    def __init__(self, path: Path, on_progress: Callable[[float], None]) -> None:
        self.path = path
        self._log = EngineLog()
        llama_cpp.llama_backend_init()

        def keep_loading(fraction: float, _user_data: object) -> bool:
            on_progress(fraction)
            return True

        params = llama_cpp.llama_model_default_params()
        if self.device == "CPU" and gains_from_copying(path):
            params.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        params.progress_callback = llama_cpp.llama_progress_callback(keep_loading)
        handle = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not handle:
            raise PlainError(f"{path} {self._load_failure()}")
        self.handle = handle

    @property
    def name(self) -> str:
        return self.metadata("general.name") or self.path.stem

    @property
    def quant(self) -> str:
        """As file names spell it: the engine's “Q4_K - Medium” is Q4_K_M."""
        file_type = llama_cpp.llama_model_ftype(self.handle)
        described: str = llama_cpp.llama_ftype_name(file_type).decode()
        name, _, variant = (
            described.removeprefix("(guessed) ").removeprefix("all ").partition(" - ")
        )
        return f"{name}_{variant[0]}" if variant in ("Small", "Medium", "Large") else name

    @property
    def device(self) -> str:
        return "GPU" if llama_cpp.llama_supports_gpu_offload() else "CPU"

    @property
    def trained_context(self) -> int:
        return int(llama_cpp.llama_model_n_ctx_train(self.handle))

    @property
    def window(self) -> int:
        return int(llama_cpp.llama_model_n_swa(self.handle))

    @property
    def memory(self) -> Memory:
        kinds = (llama_cpp.llama_model_is_recurrent, llama_cpp.llama_model_is_hybrid)
        if any(is_kind(self.handle) for is_kind in kinds):
            return "running"
        return "window" if self.window else "whole"

    @property
    def doubling_depth(self) -> float:
        """How deep a token lies when attending to those before it costs as much as its weights."""
        layers = llama_cpp.llama_model_n_layer(self.handle)
        width = llama_cpp.llama_model_n_embd(self.handle)
        return float(llama_cpp.llama_model_n_params(self.handle) / (2 * layers * width))

    @property
    def chat_template(self) -> str | None:
        return self.metadata("tokenizer.chat_template")

    def metadata(self, key: str) -> str | None:
        size = llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), b"", 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def _load_failure(self) -> str:
        errors = "".join(self._log.errors).replace(str(self.path), "")
        for sign, meaning in _LOAD_FAILURES.items():
            if sign in errors:
                return meaning
        return "is damaged, or is not a language model that this engine can run."
