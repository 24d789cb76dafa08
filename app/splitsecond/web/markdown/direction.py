"""The direction of a paragraph. Browsers go by its first letter, which may be a foreign word's."""

import re

from markdown_it.token import Token

RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
MIN_MAJORITY = 2  # The other direction needs this many times the words of the first letter's.

_FIRST_LETTER = re.compile(r"(?<!\S)\S*?([^\W\d_])")


def direction_of(inline: Token) -> str | None:
    """Return the direction of most words in each line, if a first letter would give the other."""
    text = "".join(map(_prose, inline.children or []))
    if not RIGHT_TO_LEFT.search(text):
        return None
    lines = [_word_directions(line) for line in text.split("\n")]
    lines = [words for words in lines if words]
    for direction, other in (("rtl", "ltr"), ("ltr", "rtl")):
        if all(words.count(direction) >= MIN_MAJORITY * words.count(other) for words in lines):
            return direction if any(words[0] == other for words in lines) else None
    return None


def _prose(token: Token) -> str:
    return {"text": token.content, "hardbreak": "\n"}.get(token.type, " ")


def _word_directions(line: str) -> list[str]:
    letters = _FIRST_LETTER.findall(line)
    return ["rtl" if RIGHT_TO_LEFT.match(letter) else "ltr" for letter in letters]
