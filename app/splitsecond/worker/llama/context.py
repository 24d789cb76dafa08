"""The engine's working memory: one pool of KV cells, shared by a few sequences."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import llama_cpp

from splitsecond.errors import PlainError
from splitsecond.protocol import MAX_PREFILL_CHUNK, Options
from splitsecond.worker.backend import ComputeError, Span
from splitsecond.worker.llama.model import Model
from splitsecond.worker.llama.sampling import sampler_chain
from splitsecond.worker.llama.vocabulary import LlamaVocabulary

_ABORTED = 2
_CELL_BLOCK = 256  # the engine rounds the pool up to this, but not the batch that it allows


class LlamaContext:
    def __init__(
        self, model: Model, vocabulary: LlamaVocabulary, *, cells: int, sequences: int, exact: bool
    ) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = max(cells, _CELL_BLOCK)
        params.n_batch = MAX_PREFILL_CHUNK
        params.n_seq_max = sequences
        params.kv_unified = True
        if exact:
            params.type_k = params.type_v = llama_cpp.GGML_TYPE_F32
            params.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        handle = llama_cpp.llama_init_from_model(model.handle, params)
        if not handle:
            raise PlainError(
                f"The engine cannot make a context of {cells:,} tokens for {model.path}.\n"
                "If memory is short, try a smaller --context."
            )
        self.handle = handle
        self._vocabulary = vocabulary
        self._memory = llama_cpp.llama_get_memory(handle)
        if not self._memory:
            raise PlainError(f"{model.path} is not a model that writes text.")
        self._batch = _Batch(MAX_PREFILL_CHUNK)
        self._threads = 0
        self._window = llama_cpp.llama_model_n_swa(model.handle)
        self._has_running_state = llama_cpp.llama_model_is_recurrent(
            model.handle
        ) or llama_cpp.llama_model_is_hybrid(model.handle)

    def compute(self, span: Span, should_abort: Callable[[], bool] | None = None) -> bool:
        self._batch.fill(span)
        result = self._decode_abortably(should_abort) if should_abort else self._decode()
        if result == 0:
            return True
        # Finished micro-batches stay behind, and a recurrent state may be half updated.
        self.keep(span.sequence, 0 if self._has_running_state else span.position)
        if result != _ABORTED:
            raise ComputeError(f"llama_decode returned {result}")
        return False

    def keep(self, sequence: int, count: int) -> int:
        if (
            count
            and llama_cpp.llama_memory_seq_rm(self._memory, sequence, count, -1)
            and self._can_continue(sequence, count)
        ):
            return count
        llama_cpp.llama_memory_seq_rm(self._memory, sequence, -1, -1)
        return 0

    @contextmanager
    def sampling(self, options: Options, prompt: Sequence[int]) -> Iterator[Callable[[], int]]:
        with sampler_chain(self._vocabulary, options, prompt) as chain:
            yield lambda: llama_cpp.llama_sampler_sample(chain, self.handle, -1)

    def use_threads(self, count: int) -> None:
        if count != self._threads:  # the call logs, which costs a step more than the check does
            self._threads = count
            llama_cpp.llama_set_n_threads(self.handle, count, count)

    def _can_continue(self, sequence: int, count: int) -> bool:
        if llama_cpp.llama_memory_seq_pos_max(self._memory, sequence) != count - 1:
            return False
        # A sliding window may have recycled cells that the next token would attend to.
        oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, sequence)
        return not self._window or oldest <= max(0, count - self._window + 1)

    def _decode_abortably(self, should_abort: Callable[[], bool]) -> int:
        callback = llama_cpp.ggml_abort_callback(lambda _user_data: should_abort())
        llama_cpp.llama_set_abort_callback(self.handle, callback, ctypes.c_void_p())
        result = self._decode()
        # The bindings take an empty callback, but not None.
        none = llama_cpp.ggml_abort_callback()
        llama_cpp.llama_set_abort_callback(self.handle, none, ctypes.c_void_p())
        return result

    def _decode(self) -> int:
        result: int = llama_cpp.llama_decode(self.handle, self._batch.native)
        # On a GPU, llama_decode returns before the work is done.
        llama_cpp.llama_synchronize(self.handle)
        return result


class _Batch:
    def __init__(self, capacity: int) -> None:
        self.native = native = llama_cpp.llama_batch_init(capacity, 0, 1)
        # Reading a pointer out of the struct makes a new object each time, so read each once.
        self._tokens, self._positions, self._logits = native.token, native.pos, native.logits
        self._sequences = [native.seq_id[row] for row in range(capacity)]
        for row in range(capacity):
            native.n_seq_id[row] = 1

    def fill(self, span: Span) -> None:
        last = len(span.tokens) - 1
        for row, token in enumerate(span.tokens):
            self._tokens[row] = token
            self._positions[row] = span.position + row
            self._sequences[row][0] = span.sequence
            self._logits[row] = span.wants_logits and row == last
        self.native.n_tokens = last + 1
