"""The direction of a paragraph. Browsers go by its first letter, which may be a foreign word's."""

import re

from markdown_it.token import Token

RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# To outweigh the first letter, a direction needs twice the words, and a sentence or three words.
MIN_MAJORITY = 2
MIN_WORDS = 3

_FIRST_LETTER = re.compile(r"(?<!\S)\S*?([^\W\d_])")
_SENTENCE_ENDS = (".", "!", "?", ":", "\u061f")


def direction_of(inline: Token) -> str | None:
    """Return the direction of all the lines, if a first letter would give the other."""
    text = "".join(map(_prose, inline.children or []))
    if not RIGHT_TO_LEFT.search(text):
        return None
    pairs = {_directions(line) for line in text.split("\n") if _FIRST_LETTER.search(line)}
    directions = {meant for _, meant in pairs}
    is_misread = any(first != meant for first, meant in pairs)
    return directions.pop() if is_misread and len(directions) == 1 else None


def _prose(token: Token) -> str:
    return {"text": token.content, "hardbreak": "\n"}.get(token.type, " ")


def _directions(line: str) -> tuple[str, str]:
    """Return the direction of a line's first word, and that of the line."""
    first, *rest = _FIRST_LETTER.findall(line)
    letters = [first, *(letter for letter in rest if not letter.isupper())]  # Names do not count.
    words = ["rtl" if RIGHT_TO_LEFT.match(letter) else "ltr" for letter in letters]
    others = [word for word in words if word != words[0]]
    is_long = len(others) >= MIN_WORDS or line.rstrip().endswith(_SENTENCE_ENDS)
    outweighs = is_long and len(others) >= MIN_MAJORITY * words.count(words[0])
    return words[0], others[0] if outweighs else words[0]
