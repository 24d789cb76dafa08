"""One step's tokens, as the engine reads them."""

from collections.abc import Sequence

import llama_cpp

from splitsecond.worker.backend import MAX_OUTPUTS, BatchEntry, ComputeError


class Batch:
    def __init__(self, capacity: int) -> None:
        self.native = native = llama_cpp.llama_batch_init(capacity, 0, 1)
        # Reading a pointer out of the struct makes a new object each time, so read each once.
        self._tokens, self._positions, self._logits = native.token, native.pos, native.logits
        self._sequences = [native.seq_id[row] for row in range(capacity)]
        for row in range(capacity):
            native.n_seq_id[row] = 1

    def fill(self, spans: Sequence[BatchEntry]) -> int:
        """Gives how many rows will have logits."""
        size, outputs = sum(len(span.tokens) for span in spans), sum(span.outputs for span in spans)
        if size > len(self._sequences) or outputs > MAX_OUTPUTS:  # the engine would abort
            raise ComputeError(f"a step of {size:,} tokens and {outputs:,} outputs is too large")
        row = 0
        for sequence, position, tokens, wanted in spans:
            first_output = row + len(tokens) - wanted
            for offset, token in enumerate(tokens):
                self._sequences[row][0] = sequence
                self._tokens[row] = token
                self._positions[row] = position + offset
                self._logits[row] = row >= first_output
                row += 1
        self.native.n_tokens = row
        return outputs
