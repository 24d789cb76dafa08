"""The child process that scores a text, which comes on stdin."""

import sys
from dataclasses import replace

from splitsecond.child import wire
from splitsecond.child.parent import Reporter, attached_to_parent
from splitsecond.child.wire import Launch, Query, Scored, Scoring
from splitsecond.errors import PlainError
from splitsecond.protocol.tokens import TokenizeRequest, text_or_bytes
from splitsecond.worker.backend import ComputeError
from splitsecond.worker.loading.weights import load_weights
from splitsecond.worker.programs.scoring import scores
from splitsecond.worker.tuning import cpus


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
