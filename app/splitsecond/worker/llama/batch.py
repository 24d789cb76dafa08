"""One step's tokens, as the engine reads them."""

from collections.abc import Sequence

import llama_cpp

from splitsecond.worker.backend import MAX_LOGITS, BatchEntry, ComputeError


class LlamaBatch:
    def __init__(self, capacity: int) -> None:
        self.native = native = llama_cpp.llama_batch_init(capacity, 0, 1)
        # Reading a pointer out of the struct makes a new object each time, so read each once.
        self._tokens, self._positions, self._logits = native.token, native.pos, native.logits
        self._sequences = [native.seq_id[row] for row in range(capacity)]
        for row in range(capacity):
            native.n_seq_id[row] = 1

    def fill(self, entries: Sequence[BatchEntry]) -> int:
        """Gives how many rows will have logits."""
        size, num_logits = (
            sum(len(entry.tokens) for entry in entries),
            sum(entry.num_logits for entry in entries),
        )
        if size > len(self._sequences) or num_logits > MAX_LOGITS:  # the engine would abort
            raise ComputeError(f"a step of {size:,} tokens and {num_logits:,} outputs is too large")
        row = 0
        for seq_id, position, tokens, wanted in entries:
            first_output = row + len(tokens) - wanted
            for offset, token in enumerate(tokens):
                self._sequences[row][0] = seq_id
                self._tokens[row] = token
                self._positions[row] = position + offset
                self._logits[row] = row >= first_output
                row += 1
        self.native.n_tokens = row
        return num_logits
