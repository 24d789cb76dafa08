"""llama.cpp's batch, which holds the tokens of one step."""

from collections.abc import Iterator, Sequence

import llama_cpp

from splitsecond.worker.backend import MAX_LOGITS, BatchEntry, ComputeError
from splitsecond.worker.loading.fit import MICRO_BATCH


def micro_batches(entries: Sequence[BatchEntry]) -> Iterator[list[BatchEntry]]:
    """Split a step into parts that llama.cpp computes whole. Only the last part has logits."""
    rest = list(entries)
    while sum(len(entry.tokens) for entry in rest) > MICRO_BATCH:
        longest = max(rest, key=lambda entry: len(entry.tokens) - entry.num_logits)
        seq_id, position, tokens, num_logits = longest
        count = min(MICRO_BATCH, len(tokens) - max(1, num_logits))
        yield [BatchEntry(seq_id, position, tokens[:count])]
        rest[rest.index(longest)] = BatchEntry(seq_id, position + count, tokens[count:], num_logits)
    yield rest


class LlamaBatch:
    def __init__(self, capacity: int) -> None:
        self.native = native = llama_cpp.llama_batch_init(capacity, 0, 1)
        # Reading a pointer out of the struct makes a new object each time, so read each once.
        self._tokens = native.token
        self._positions = native.pos
        self._logits = native.logits
        self._sequences = [native.seq_id[row] for row in range(capacity)]
        for row in range(capacity):
            native.n_seq_id[row] = 1

    def fill(self, entries: Sequence[BatchEntry]) -> int:
        """Write the entries into the batch, and return how many rows will have logits."""
        size = sum(len(entry.tokens) for entry in entries)
        num_logits = sum(entry.num_logits for entry in entries)
        if size > len(self._sequences) or num_logits > MAX_LOGITS:  # llama.cpp would abort.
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
