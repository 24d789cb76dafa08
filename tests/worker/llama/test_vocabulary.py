import llama_cpp

from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import GuardedVocabulary
from tests.support.random_models import TOKENS, write_random_model

TAG = "<|channel|>"  # The engine matches this tag even in plain text.


def test_text_full_of_plain_markers_is_tokenised_in_pieces_to_the_same_tokens(
    tmp_path, monkeypatch
):
    path = write_random_model(tmp_path / "model.gguf", "plain", tokens=[*TOKENS, TAG])
    vocabulary = GuardedVocabulary(LlamaModel(path, lambda _done: None))
    sizes, tokenize = [], llama_cpp.llama_tokenize
    monkeypatch.setattr(llama_cpp, "llama_tokenize", lambda *a: sizes.append(a[2]) or tokenize(*a))
    ab, space = TOKENS.index("ab"), TOKENS.index("Ġ")
    assert vocabulary.tokenize(f"ab{TAG} ab" * 2000) == [ab, len(TOKENS), space, ab] * 2000
    assert max(sizes) < 5000
