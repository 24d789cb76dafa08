"""The child process that scores a text, which comes on stdin."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from splitsecond.child import wire
from splitsecond.child.parent import Reporter, attached_to_parent
from splitsecond.child.wire import Launch, Query, Scored, Scoring
from splitsecond.errors import PlainError
from splitsecond.protocol.sampling_params import MAX_PREFILL_CHUNK
from splitsecond.protocol.tokens import TokenizeRequest, text_or_bytes
from splitsecond.worker.backend import MAX_LOGITS, Backend, BatchEntry, ComputeError
from splitsecond.worker.loading.weights import load_weights
from splitsecond.worker.output.logprobs import bounded, log_probabilities
from splitsecond.worker.tuning import cpus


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


def score(launch: Launch, text: str, report: Reporter) -> None:
    weights = replace(load_weights(launch, report), sequences=1)
    vocabulary, threads = weights.vocabulary, launch.settings.threads or cpus.usable_cores()
    start = [] if vocabulary.required_bos is None else [vocabulary.required_bos]
    tokens = vocabulary.tokenize(text)
    if len(start) + len(tokens) < 2:
        raise PlainError("The text is a single token, so there is nothing to predict it from.")
    backend = weights.new_context()
    report(Scoring(weights.model.name, weights.model.quant, weights.limit))

    pieces, left = (text_or_bytes(vocabulary.spelling(token)) for token in tokens), len(tokens)
    if not start:
        report(Scored([(next(pieces), None)], left := left - 1))
    try:
        for logprobs in scores(start, tokens, backend, weights.limit, threads):
            left -= len(logprobs)
            report(Scored([(next(pieces), logprob) for logprob in logprobs], left))
    except ComputeError as error:
        raise PlainError(error.explained) from error


if __name__ == "__main__":
    cpus.give_way()
    with attached_to_parent() as report:
        match wire.decode_parent_message(sys.stdin.buffer.readline()):
            case Query(body=TokenizeRequest(text)):
                score(wire.read_argument(Launch), text, report)
