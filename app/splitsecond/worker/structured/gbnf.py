"""Converting GBNF to llguidance's Lark.

llguidance's converter copies strings and character classes unchanged, although the two notations
escape them differently. Each is therefore first rewritten in a form that means the same in both.
"""

import re

from llguidance import LLMatcher
from llguidance.gbnf_to_lark import GrammarParser, gbnf_to_lark

from splitsecond.errors import PlainError

MAX_PARTS = 2000  # llguidance recurses along a chain of rules and groups until its stack overflows.

_CHARACTER = r"\\x..|\\u....|\\U........|\\.|."
# A string or a class need not be closed: looking for its end from each start would take minutes.
_WORD = re.compile(r'"(?:\\.|[^"\\])*"?|\[(?:\\.|[^\]\\])*\]?|#[^\r\n]*|\.|[\w-]+', re.DOTALL)
_NAMED = {"n": "\n", "r": "\r", "t": "\t"}


def check_parts(source: str) -> None:
    outline = _WORD.sub("", source)
    if outline.count("::=") + outline.count("(") > MAX_PARTS:
        raise PlainError(f"The grammar has more than {MAX_PARTS:,} rules and groups.")


def as_lark(source: str) -> str:
    try:
        GrammarParser().parse(source)  # An error should quote what the user typed.
        lark = gbnf_to_lark(_WORD.sub(lambda word: _normalize(word[0]), source))
    except Exception as error:  # The converter raises nothing narrower.
        raise PlainError(f"The grammar is not GBNF: {error}.") from error
    # llguidance never backtracks into a rule, so `[a-z]+ "s"` could not end. It does inside a
    # terminal, and a grammar without recursion can be made into one terminal.
    whole = lark.replace("\nstart:", "\nstart: THE_WHOLE_GRAMMAR\nTHE_WHOLE_GRAMMAR:", 1)
    return lark if LLMatcher.validate_grammar(whole) else whole


def _normalize(word: str) -> str:
    if word.startswith('"'):
        characters = re.findall(_CHARACTER, word[1:-1], re.DOTALL)
        return f'"{"".join(map(_escape, characters))}"'
    if word.startswith("["):
        start = "[^" if word.startswith("[^") else "["
        inside = word[len(start) : -1]
        ranges = re.findall(f"({_CHARACTER})(?:-({_CHARACTER}))?", inside, re.DOTALL)
        escaped = ("-".join(_escape(end) for end in ends if end) for ends in ranges)
        return f"{start}{''.join(escaped)}]"
    if word.startswith("#"):
        return ""
    return {".": "[\\x00-\U0010ffff]", "start": "own-start"}.get(word, word)


def _escape(written: str) -> str:
    """Rewrite one GBNF character so that it has no special meaning in either notation."""
    if len(written) > 2:
        character = chr(int(written[2:], 16))
    else:
        character = _NAMED.get(written[1], written[1]) if written[1:] else written
    if "\ud800" <= character <= "\udfff":
        raise ValueError(f"{written} is half of a character")
    needs_escape = character.isascii() and not character.isalnum()
    return f"\\x{ord(character):02x}" if needs_escape else character
