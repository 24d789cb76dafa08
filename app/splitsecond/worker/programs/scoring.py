"""How likely a model finds each token of a text, which may be longer than its context."""

from collections.abc import Iterator, Sequence

from splitsecond.protocol.sampling_params import MAX_PREFILL_CHUNK
from splitsecond.worker.backend import MAX_LOGITS, Backend, BatchEntry
from splitsecond.worker.output.logprobs import bounded, log_probabilities


def scores(
    start: Sequence[int], tokens: Sequence[int], backend: Backend, context: int, threads: int
) -> Iterator[list[float]]:
    """Of the tokens in order, a few at a time, from the first that has anything before it.

    A full context begins again, with `start` and its later half.
    """
    text = [*start, *tokens]
    read = held = 0
    while read < len(text) - 1:
        if held == context:
            kept = [*start, *text[read - context // 2 : read]]
            held = backend.truncate(0, 0)
            while chunk := kept[held : held + MAX_PREFILL_CHUNK]:
                backend.decode([BatchEntry(0, held, chunk)], threads)
                held += len(chunk)
        count = min(MAX_LOGITS, context - held, len(text) - 1 - read)
        rows = backend.decode([BatchEntry(0, held, text[read : read + count], count)], threads)
        assert rows
        following = text[read + 1 : read + 1 + count]
        yield [
            bounded(log_probabilities(row)[token])
            for token, row in zip(following, rows, strict=True)
        ]
        read, held = read + count, held + count
