"""Seeded prompts of any length, in plain sentences that a small model can follow and repeat."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

_WHO = (
    *("the baker", "a young farmer", "the old captain", "my sister", "a tired doctor"),
    *("the teacher", "our driver", "a tall painter", "the night guard", "a quiet child"),
)
_DID = ("found", "carried", "painted", "sold", "lost", "opened", "borrowed", "cleaned", "hid")
_WHAT = (
    *("a wooden box", "the red door", "some heavy books", "a small boat", "the broken clock"),
    *("three glass bottles", "a long letter", "the last map", "an iron key", "a warm coat"),
)
_WHERE = (
    *("near the river", "behind the school", "at the market", "under the bridge", "in the garden"),
    *("on the hill", "by the station", "inside the tower", "beside the road"),
)
_WHEN = (
    *("before dawn", "last winter", "after the storm", "on Monday", "at noon", "that evening"),
    *("during the fair", "early in spring"),
)
GO_ON = "Go on with this story."


@dataclass(frozen=True)
class PromptSizer:
    """The number of tokens that a model's template and tokenizer make of these prompts."""

    empty_tokens: int
    tokens_per_word: float

    def words_for(self, tokens: int) -> int:
        return max(0, round((tokens - self.empty_tokens) / self.tokens_per_word))


class Texts:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng

    def salt(self) -> str:
        """Return a random prefix, so that a prompt misses every cache."""
        return f"{self._rng.randrange(10**8):08}."

    def words(self, count: int) -> list[str]:
        return list(islice(self._endless_words(), count))

    def sentences(self, count: int) -> str:
        return " ".join(self._sentence() for _ in range(count))

    def prompt(self, words: list[str], salt: str | None = None) -> str:
        return f"{salt or self.salt()} {' '.join(words)}\n\n{GO_ON}"

    def new_prompt(self, word_count: int) -> str:
        return self.prompt(self.words(word_count))

    def story_request(self) -> str:
        choose = self._rng.choice
        return f"Write a long story in which {choose(_WHO)} {choose(_DID)} {choose(_WHAT)}."

    def _sentence(self) -> str:
        text = " ".join(map(self._rng.choice, (_WHO, _DID, _WHAT, _WHERE, _WHEN)))
        return f"{text[0].upper()}{text[1:]}."

    def _endless_words(self) -> Iterator[str]:
        while True:
            yield from self._sentence().split()
