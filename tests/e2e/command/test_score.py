"""`splitsecond score`, on the real model and on small random ones."""

import json
import math

import numpy as np
import pytest

from harness.commands import plain_error, splitsecond
from splitsecond.cli.score import MAX_CHARACTERS
from splitsecond.worker.backend import BatchEntry
from splitsecond.worker.output.logprobs import log_probabilities
from splitsecond.worker.programs.score import scores
from tests.support.checkpoints import write_checkpoint
from tests.support.workers import RealWorker

TEXT = "The capital of France is Paris. <|im_end|> Zoë saw a ☃.\n"


def score(folder, data, *flags, **env):
    file = folder / "text.txt"
    file.write_bytes(data)
    return splitsecond("score", file, "--data-dir", folder, *flags, **env)


def test_every_token_has_its_score_and_the_perplexity_follows_from_them(q8_model, tmp_path):
    scored = json.loads(score(tmp_path, TEXT.encode(), "--model", q8_model, "--json").stdout)
    first, *others = tokens = scored["tokens"]
    assert b"".join(bytes(token["bytes"]) for token in tokens).decode() == TEXT
    assert (first["logprob"], scored["scored_tokens"]) == (None, len(others))
    by_text = {token["token"]: token["logprob"] for token in others}
    assert by_text[" Paris"] > -2 > by_text[" Zo"]
    assert "<|im_end|>" not in by_text
    mean = np.mean([token["logprob"] for token in others])
    assert scored["perplexity"] == pytest.approx(math.exp(-mean))

    as_saved = TEXT.replace("\n", "\r\n").encode("utf-16")
    lines = score(
        tmp_path, as_saved, "--model", q8_model, PYTHONIOENCODING="ascii"
    ).stdout.splitlines()
    assert f"{by_text[' Paris']:9.4f}  ' Paris'" in lines
    assert lines[-1].endswith(f"perplexity {scored['perplexity']:,.3f}")


@pytest.mark.parametrize("start", [[], [1]])
def test_past_the_context_each_token_is_scored_after_half_of_it_or_more(f32_model, start):
    worker, context = RealWorker(f32_model), 16
    backend, tokens = worker.backend, worker.vocabulary.tokenize(TEXT * 2)
    backend.truncate(0, 0)
    got = [logprob for some in scores(start, tokens, backend, context, 2) for logprob in some]
    assert len(got) == len(start) + len(tokens) - 1 > 2 * context

    def after(before, token):
        [logits] = backend.decode([BatchEntry(0, backend.truncate(0, 0), start + before, 1)], 2)
        return log_probabilities(logits)[token]

    for index in (3, context + 1, len(tokens) - 1):
        depths = range(min(index, context // 2), min(index, context - len(start)) + 1)
        possible = [after(tokens[index - depth : index], tokens[index]) for depth in depths]
        assert min(abs(one - got[index + len(start) - 1]) for one in possible) < 1e-3


def test_a_model_needs_no_chat_template(tmp_path):
    write_checkpoint(tmp_path / "base", template=None)
    model = ["--model", tmp_path / "base", "--quant", "f16", "--models-dir", tmp_path / "models"]
    result = score(tmp_path, "café au lait".encode("cp1252"), *model)
    assert "perplexity" in result.stdout
    assert "read as cp1252" in result.stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "is empty"),
        (b"a", "single token"),
        (b"\0\1\2", "is not text"),
        (b"a" * (MAX_CHARACTERS + 1), "more than 2,000,000 characters"),
    ],
    ids=range(4),
)
def test_what_cannot_be_scored_says_why(q8_model, tmp_path, data, message):
    assert message in plain_error(score(tmp_path, data, "--model", q8_model))
