"""GBNF as llguidance's Lark.

Its converter copies strings and classes over as they are, though the two spell them differently.
So each is first respelt in a way that means the same in both.
"""

import re

from llguidance import LLMatcher
from llguidance.gbnf_to_lark import GrammarParser, gbnf_to_lark

from splitsecond.errors import PlainError

MAX_PARTS = 2000  # llguidance follows a chain of them by recursion, until its stack overflows

_CHARACTER = r"\\x..|\\u....|\\U........|\\.|."
# A string or a class need not be closed: looking for its end from each start would take minutes.
_WORD = re.compile(r'"(?:\\.|[^"\\])*"?|\[(?:\\.|[^\]\\])*\]?|#[^\r\n]*|\.|[\w-]+', re.DOTALL)
_NAMED = {"n": "\n", "r": "\r", "t": "\t"}


def check_parts(source: str) -> None:
    """Raises `PlainError`."""
    outline = _WORD.sub("", source)
    if outline.count("::=") + outline.count("(") > MAX_PARTS:
        raise PlainError(f"The grammar has more than {MAX_PARTS:,} rules and groups.")


def as_lark(source: str) -> str:
    """Raises `PlainError`."""
    try:
        GrammarParser().parse(source)  # so that an error quotes what was typed
        lark = gbnf_to_lark(_WORD.sub(lambda word: _respelt(word[0]), source))
    except Exception as error:  # it raises nothing narrower
        raise PlainError(f"The grammar is not GBNF: {error}.") from error
    # llguidance never gives back what a rule has matched, so `[a-z]+ "s"` could not end. Within one
    # terminal it does, and a grammar without recursion can be one.
    whole = lark.replace("\nstart:", "\nstart: THE_WHOLE_GRAMMAR\nTHE_WHOLE_GRAMMAR:", 1)
    return lark if LLMatcher.validate_grammar(whole) else whole


def _respelt(word: str) -> str:
    if word.startswith('"'):
        characters = re.findall(_CHARACTER, word[1:-1], re.DOTALL)
        return f'"{"".join(map(_plain, characters))}"'
    if word.startswith("["):
        start = "[^" if word.startswith("[^") else "["
        inside = word[len(start) : -1]
        ranges = re.findall(f"({_CHARACTER})(?:-({_CHARACTER}))?", inside, re.DOTALL)
        return f"{start}{''.join('-'.join(map(_plain, filter(None, ends))) for ends in ranges)}]"
    if word.startswith("#"):
        return ""
    return {".": "[\\x00-\U0010ffff]", "start": "own-start"}.get(word, word)


def _plain(written: str) -> str:
    """One character, with no meaning but itself."""
    if len(written) > 2:
        character = chr(int(written[2:], 16))
    else:
        character = _NAMED.get(written[1], written[1]) if written[1:] else written
    if "\ud800" <= character <= "\udfff":
        raise ValueError(f"{written} is half of a character")
    return (
        f"\\x{ord(character):02x}" if character.isascii() and not character.isalnum() else character
    )
