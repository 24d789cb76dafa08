"""Text that the engine's tokenizer cannot take as it is."""

import gguf
import pytest

from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import GuardedVocabulary, LlamaVocabulary
from tests.support.random_models import TOKENS, write_random_model

PIECES = [*TOKENS, "▁", "▁a", "aa", "aaaa"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """Return a function that loads a model with given tokens and one tokenizer key changed."""

    def load(tokens, key, value):
        add = getattr(gguf.GGUFWriter, f"add_tokenizer_{key}")
        monkeypatch.setattr(gguf.GGUFWriter, add.__name__, lambda writer, _: add(writer, value))
        path = write_random_model(tmp_path / "tiny.gguf", "plain", tokens=tokens)
        return LlamaModel(path, lambda _done: None)

    return load


def assert_cuts_change_nothing(model, text):
    vocabulary = GuardedVocabulary(model)
    assert vocabulary.tokenize(text) == LlamaVocabulary.tokenize(vocabulary, text)


@pytest.mark.parametrize("splitting", ["gpt-4o", "tekken", "deepseek-v3"])
def test_a_word_may_be_longer_than_a_regex_can_follow(tiny, splitting):
    vocabulary = GuardedVocabulary(tiny(TOKENS, "pre", splitting))
    assert vocabulary.tokenize("c" + "ab" * 50_000) == [4, *[TOKENS.index("ab")] * 50_000]


def test_sentencepiece_gets_no_space_at_a_cut(tiny):
    model = tiny(PIECES + BYTES, "model", "llama")
    assert_cuts_change_nothing(model, "aaaaab a\n中 " * 2000)
    vocabulary = GuardedVocabulary(model)
    assert b"".join(map(vocabulary.piece, vocabulary.tokenize("a" * 20_000))).count(b" ") == 1


def test_a_character_with_neither_a_token_nor_its_bytes_is_left_out(tiny):
    vocabulary = GuardedVocabulary(tiny([*PIECES, "<0x0A>"], "model", "llama"))
    assert [PIECES[token] for token in vocabulary.tokenize("a中 c\0")] == ["▁a", "▁", "c"]
    assert vocabulary.tokenize("c\n")[-1] == len(PIECES)
