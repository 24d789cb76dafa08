"""Markup, which is the fixed text around a reply's parts, with slots for what varies.

The grammar and the parser both make their regular expressions here, so they cannot disagree.
"""

import re
from collections.abc import Iterable
from itertools import takewhile

# Each slot is a private-use character.
NAME, KEY, ID, NUMBER = SLOTS = tuple("\ue000\ue001\ue002\ue003")

# White space is bounded, since a model could otherwise write it for ever.
SPACE = r"[ \n\t]{0,20}"
_NOT_IN_KEY = r'\x00-\x1f"\\:=,<>{}()\[\]'
ANY_KEY = f"[^ \\x2f{_NOT_IN_KEY}][^{_NOT_IN_KEY}]{{0,63}}"

_SLOT = f"[{''.join(SLOTS)}]"
_GAP = re.compile(
    rf'(?<![\w\s{NAME}])\s+|\s+(?![\w\s{NAME}])|(?<=[{{\[,:>])(?=["<{{\[])|(?<=")(?=}})'
)
_UNIT = re.compile(r"</?[^<>]+>|\[/?[A-Z_ ]+\]|\w+|.", re.DOTALL)


def escaped(text: str) -> str:
    """Escape a text in a way that Python's regular expressions and llguidance's both read."""
    return re.sub(r"[\x00-/:-@\[-^`{-\x7f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def any_of(texts: Iterable[str]) -> str:
    """Return a regex for any of the texts, which tries the longest first."""
    return "|".join(map(escaped, sorted(texts, key=len, reverse=True)))


def regex_of(markup: str, *, is_exact: bool, name: str = "", key: str = ANY_KEY) -> str:
    """Return a regex for markup. `name` and `key` are the regexes of those slots.

    Unless `is_exact`, white space may vary between its tags, and is left off its ends.
    """
    slots = {NAME: name, KEY: key, ID: "[A-Za-z0-9_.-]{1,64}", NUMBER: "[0-9]{1,4}"}
    parts = [markup] if is_exact else filter(None, _GAP.split(markup.strip()))
    regex = SPACE.join(map(escaped, parts))
    return re.sub(_SLOT, lambda match: f"(?:{slots[match[0]]})", regex)


def filled(markup: str, name: str = "", key: str = "") -> str:
    return (
        markup.replace(ID, "call00000").replace(NUMBER, "0").replace(NAME, name).replace(KEY, key)
    )


def before_slots(markup: str) -> str:
    return re.split(_SLOT, markup)[0]


def units(text: str) -> list[str]:
    """Split a text into tags, words and other characters, so that a comparison cuts no tag."""
    return _UNIT.findall(text)


def common_start(*texts: str) -> str:
    return "".join(_shared(map(units, texts)))


def common_end(*texts: str) -> str:
    return "".join(reversed(_shared(map(reversed, map(units, texts)))))


def _shared(sequences: Iterable[Iterable[str]]) -> list[str]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def until_any(text: str, ends: Iterable[str]) -> str:
    return text[: min((text.find(end) for end in ends if end and end in text), default=len(text))]


def leading_space(text: str) -> str:
    return text.removesuffix(text.lstrip())


def trailing_space(text: str) -> str:
    return text.removeprefix(text.rstrip())
