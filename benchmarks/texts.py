"""Made-up replies, a token at a time. Words are as unevenly common as in a real language."""

import itertools
import random
from collections.abc import Callable, Iterator
from itertools import accumulate, islice

_dice = random.Random(0)
WORDS = ["".join(_dice.choices("etaoinshrdlu", k=_dice.randint(3, 8))) for _ in range(30_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(dice: random.Random, count: int) -> list[str]:
    return dice.choices(WORDS, cum_weights=_ZIPF, k=count)


def _sentence(dice: random.Random) -> list[str]:
    first, *middle, stressed = words(dice, dice.randint(8, 20))
    return [f" {first.title()}", *(f" {word}" for word in middle), " **", stressed, "**", "."]


def _prose(dice: random.Random) -> Iterator[str]:
    while True:
        for _ in range(dice.randint(2, 5)):
            yield from _sentence(dice)
        yield "\n\n"


def _code(dice: random.Random) -> Iterator[str]:
    yield "```python\n"
    while True:
        name, argument = words(dice, 2)
        yield from ("def", f" {name}", "(", argument, "):", "\n")
        for word in words(dice, dice.randint(2, 6)):
            yield from ("   ", f" {word}", " =", f" {name}", '("', word, '",', " 1", ")", "\n")
        yield "\n"


def _numbered(dice: random.Random) -> Iterator[str]:
    """Prose in which each token says how many there have been, as in " wordQ12"."""
    for number in itertools.count(1):
        word = f"{words(dice, 1)[0]}Q{number}"
        yield (
            f" **{word}**."
            if number % 14 == 0
            else f"\n\n{word}"
            if number % 57 == 0
            else f" {word}"
        )


KINDS: dict[str, Callable[[random.Random], Iterator[str]]] = {"prose": _prose, "code": _code}


def tokens(kind: str, number: int, seed: int = 0) -> list[str]:
    write = _numbered if kind == "numbered" else KINDS[kind]
    return list(islice(write(random.Random(seed)), number))
