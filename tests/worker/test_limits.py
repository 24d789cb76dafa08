"""Requests at the edges of what the engine takes. Past most of them, it would end the process."""

import itertools
import math
from dataclasses import replace

import gguf
import numpy as np
import pytest

from splitsecond.errors import PlainError
from splitsecond.protocol.sampling_params import MAX_PREFILL_CHUNK, SamplingParams
from splitsecond.worker.backend import MAX_LOGITS, BatchEntry, ComputeError
from splitsecond.worker.llama.sampling import LLAMA_CPP_DEFAULTS
from splitsecond.worker.output.logprobs import log_probabilities
from tests.support import random_models
from tests.support.random_models import TOKENS, write_random_model
from tests.support.workers import RealWorker

GREEDY, RANDOM = SamplingParams(temperature=0), SamplingParams(seed=1).over(LLAMA_CPP_DEFAULTS)
RISING = np.linspace(-30, 30, len(TOKENS), dtype=np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_random_model(tmp_path_factory.mktemp("limits") / "plain.gguf", "plain")


@pytest.fixture(scope="module")
def backend(model):
    return RealWorker(model, threads=1, context=300).backend


def submitted(worker, tokens, **choices):
    usual = type(worker).request
    worker.request = lambda *said, **rest: replace(usual(worker, *said, **rest), raw=tokens)
    return worker.submit(**choices)


def picked(backend, options, logits, allowed=None):
    sampler = backend.sampler(options, [5, 5, 6])
    try:
        return sampler.pick(logits, allowed)
    finally:
        sampler.close()


@pytest.mark.parametrize("context", [16, 300, 2100])
@pytest.mark.slow
def test_the_largest_chunks_fit_beside_writers_and_slow_readers(any_kind, context):
    worker = RealWorker(any_kind, threads=1, context=context).with_free_drafts()
    ways = [{"prefill_chunk": MAX_PREFILL_CHUNK}, {}, {"prefill": "autoregressive"}]
    longest = min(context, 1024) - 8
    replies = [
        submitted(worker, (2 + n,) * length, max_tokens=6, ignore_eos=True, **ways[n % 3])
        for n, length in enumerate([longest, longest, 8] * 2 + [3] * 14)
    ]
    worker.settle()
    assert {reply.finished.finish for reply in replies} == {"length"}


@pytest.mark.parametrize(
    "entry",
    [
        BatchEntry(0, 0, [2] * 301),
        BatchEntry(0, 0, [2] * 100, MAX_LOGITS + 1),
        BatchEntry(0, 0, [10**6]),
    ],
)
def test_a_step_that_the_engine_cannot_take_is_an_error(backend, entry):
    with pytest.raises(ComputeError):
        backend.decode([entry], 1)
    assert len(backend.decode([BatchEntry(0, 0, [2] * 300, MAX_LOGITS)], 1)) == MAX_LOGITS
    backend.truncate(0, 0)


def test_a_model_whose_tokens_attend_to_later_ones_is_refused(tmp_path, monkeypatch):
    def describe(writer, kind, usual=random_models._describe):
        usual(writer, kind)
        writer.add_causal_attention(False)

    monkeypatch.setattr(random_models, "_describe", describe)
    with pytest.raises(PlainError, match="not a model that writes text"):
        RealWorker(write_random_model(tmp_path / "embedding.gguf", "plain"), threads=1)


def test_the_ends_of_each_sampling_range_give_a_token_that_they_allow(backend):
    ends = {
        "temperature": (5e-324, 1e-45, 1e-38, 100),
        "top_k": (0, 1, 2**31 - 1),
        "top_p": (0, 1),
        "min_p": (0, 1),
        "repeat_penalty": (0.01, 100),
        "frequency_penalty": (-2, 2),
    }
    # No penalty lifts the lowered logits.
    logits = np.where(np.arange(len(TOKENS)) < 7, RISING - 100, RISING)
    for values in itertools.product(*ends.values()):
        options = SamplingParams(seed=1, ignore_eos=True, **dict(zip(ends, values, strict=True)))
        is_narrow = options.top_k == 1 or options.top_p == 0 or options.min_p == 1
        lowest = len(TOKENS) - 1 if is_narrow or options.temperature < 1 else 0
        assert lowest <= picked(backend, options, logits) < len(TOKENS), options


@pytest.mark.parametrize("options", [GREEDY, RANDOM])
def test_a_ban_gives_way_to_a_mask_and_an_empty_mask_is_an_error(backend, options):
    options, only_end = SamplingParams(ignore_eos=True).over(options), np.arange(len(TOKENS)) == 1
    assert picked(backend, options, RISING, only_end) == 1
    with pytest.raises(ComputeError, match="allows no token"):
        picked(backend, options, RISING, only_end & False)


@pytest.mark.parametrize("score", [math.nan, math.inf])
def test_scores_that_are_not_numbers_have_no_probabilities(score):
    with pytest.raises(ComputeError, match="not numbers"):
        log_probabilities(np.array([1, score, 2], np.float32))


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_model_with_a_damaged_weight_fails_and_invents_no_text(tmp_path, temperature):
    path = write_random_model(tmp_path / "damaged.gguf", "plain")
    file = gguf.GGUFReader(path, "r+")
    next(t for t in file.tensors if t.name == "output.weight").data[9, 0] = math.nan
    file.data.flush()
    reply = RealWorker(path, threads=1).ask("hi", temperature=temperature, alternatives=2)
    assert (reply.text, reply.finished.finish) == ("", "error")
    assert "not numbers" in reply.finished.error


@pytest.mark.parametrize("token", [-1, len(TOKENS), 2**32 + 2])
def test_a_raw_prompt_with_a_number_that_is_no_token_is_refused(model, token):
    end = submitted(RealWorker(model, threads=1), (2, token)).finished
    assert end.refused
    assert f"{token} is no token" in end.error
