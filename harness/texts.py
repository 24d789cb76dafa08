"""Made-up replies, a token at a time. Their words follow Zipf's law, as a real language's do."""

import itertools
import random
from collections.abc import Callable, Iterator
from itertools import accumulate, islice

_rng = random.Random(0)
WORDS = ["".join(_rng.choices("etaoinshrdlu", k=_rng.randint(3, 8))) for _ in range(30_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(rng: random.Random, count: int) -> list[str]:
    return rng.choices(WORDS, cum_weights=_ZIPF, k=count)


def _sentence(rng: random.Random) -> list[str]:
    first, *middle, stressed = words(rng, rng.randint(8, 20))
    return [f" {first.title()}", *(f" {word}" for word in middle), " **", stressed, "**", "."]


def _prose(rng: random.Random) -> Iterator[str]:
    while True:
        for _ in range(rng.randint(2, 5)):
            yield from _sentence(rng)
        yield "\n\n"


def _code(rng: random.Random) -> Iterator[str]:
    yield "```python\n"
    while True:
        name, argument = words(rng, 2)
        yield from ("def", f" {name}", "(", argument, "):", "\n")
        for word in words(rng, rng.randint(2, 6)):
            yield from ("   ", f" {word}", " =", f" {name}", '("', word, '",', " 1", ")", "\n")
        yield "\n"


def _numbered(rng: random.Random) -> Iterator[str]:
    """Yield prose in which each token holds its own number, as in " wordQ12"."""
    for number in itertools.count(1):
        word = f"{words(rng, 1)[0]}Q{number}"
        if number % 14 == 0:
            yield f" **{word}**."
        else:
            yield f"\n\n{word}" if number % 57 == 0 else f" {word}"


KINDS: dict[str, Callable[[random.Random], Iterator[str]]] = {"prose": _prose, "code": _code}


def tokens(kind: str, number: int, seed: int = 0) -> list[str]:
    write = _numbered if kind == "numbered" else KINDS[kind]
    return list(islice(write(random.Random(seed)), number))
