"""A window's cache that is smaller than the context, against a fresh read with a full one."""

import random

import numpy as np
import pytest

from splitsecond.worker.backend import BatchEntry
from splitsecond.worker.llama.context import LlamaContext
from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import LlamaVocabulary
from tests.support.random_models import TOKENS, write_random_model

SEQUENCES, CELLS, WINDOW = 4, 8192, 64


class Pair:
    """Two contexts of a model, of which only the reference keeps every cell."""

    def __init__(self, path, seed=0):
        model = LlamaModel(path, lambda _done: None)
        shape = {"cells": CELLS, "sequences": SEQUENCES, "exact": True}
        self.small = LlamaContext(model, LlamaVocabulary(model), **shape)
        self.reference = LlamaContext(model, LlamaVocabulary(model), swa_full=True, **shape)
        self.held = [[] for _ in range(SEQUENCES)]
        self.dice = random.Random(seed)

    def extend(self, seq_id, count):
        tokens = self.dice.choices(range(len(TOKENS)), k=count)
        held = self.held[seq_id]
        [logits] = self.small.decode([BatchEntry(seq_id, len(held), tokens, 1)], 1)
        held += tokens
        return np.array(logits)

    def truncate(self, seq_id, count):
        assert self.small.truncate(seq_id, count) == count
        del self.held[seq_id][count:]

    def copy(self, source, target):
        self.truncate(target, 0)
        self.small.copy_sequence(source, target)
        self.held[target] = list(self.held[source])
        self.truncate(target, len(self.held[source]))

    def check(self, seq_id, logits):
        tokens = self.held[seq_id]
        self.reference.truncate(0, 0)
        for start in range(0, len(tokens), 128):
            [fresh] = self.reference.decode(
                [BatchEntry(0, start, tokens[start : start + 128], 1)], 1
            )
        np.testing.assert_allclose(logits, fresh, rtol=0, atol=1e-4)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    file = tmp_path_factory.mktemp("window") / "model.gguf"
    return write_random_model(file, "window", context=CELLS, window=WINDOW)


def test_copies_of_a_sequence_that_fills_the_windows_cache_all_go_on(path):
    pair = Pair(path)
    pair.extend(0, 768)
    for target in (1, 2, 3):
        pair.copy(0, target)
    last_logits = [pair.extend(seq_id, 20) for seq_id in range(SEQUENCES)]
    pair.check(SEQUENCES - 1, last_logits[-1])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_no_order_of_steps_copies_and_rollbacks_changes_the_logits(path, seed):
    pair = Pair(path, seed)
    for _ in range(60):
        seq_id, other = pair.dice.sample(range(SEQUENCES), 2)
        length = len(pair.held[seq_id])
        match pair.dice.choice(["step", "step", "step", "copy", "draft", "offload"]):
            case _ if length > 900:
                pair.truncate(seq_id, 0)
            case "copy":
                pair.copy(other, seq_id)
            case "draft":
                pair.extend(seq_id, 32)
                pair.truncate(seq_id, length + 1)
            case "offload" if length:
                state = pair.small.save(seq_id)
                pair.small.truncate(seq_id, 0)
                assert pair.small.restore(seq_id, state)
        pair.check(seq_id, pair.extend(seq_id, pair.dice.choice([1, 7, 40, 130, 515, 1030])))
