"""The operator's blocked words, in a prompt and in a reply that arrives in pieces.

An entry matches whole words, whatever their case, accents or Markdown marks. One that ends in *
also matches every word that starts with it.
"""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable

from splitsecond.protocol.events import Emission, Event, Finished

MASK = "•"

_LETTER = r"[^\W_]"
_MARKS = r"[*_~`\\]*"
_BETWEEN_WORDS = r"[\W_]+"
_WORD_OF_ENTRY = re.compile(r"[^-\s_*'’]+")  # other symbols are its own, as in "c++"


def checked_entry(entry: str) -> str:
    if not re.search(_LETTER, _folded(entry)[0]) or "*" in entry.removesuffix("*"):
        raise ValueError("give a word or a phrase, with a * at its end at most")
    return entry


class Blocklist:
    def __init__(self, entries: Iterable[str]) -> None:
        whole, begun = [], []
        for entry in entries:
            start, steps, end = _pattern_of(entry)
            whole.append(start + "".join(steps) + end)
            rest = "".join(rf"(?:{step}|\Z)" for step in steps[1:])
            begun.append(start + steps[0] + rest + (end if entry.endswith("*") else "") + r"\Z")
        self._whole = re.compile("|".join(whole) or "(?!)")
        self._begun = re.compile("|".join(begun) or "(?!)")

    def blocks(self, text: str) -> bool:
        return bool(self._whole.search(_folded(text)[0]))

    def masked(self, text: str, start: int, *, is_final: bool) -> tuple[str, int]:
        """The text with its blocked words from `start` on masked, and how much of it is settled."""
        folded, places = _folded(text)
        first = next((n for n, place in enumerate(places) if place >= start), len(folded))
        undecided = None if is_final else self._begun.search(folded, first)
        places.append(len(text))
        settled, characters = places[undecided.start()] if undecided else len(text), list(text)
        for match in self._whole.finditer(folded, first):
            begin, end = places[match.start()], places[match.end()]
            if end > settled:
                return "".join(characters), min(settled, begin)
            characters[begin:end] = (c if c.isspace() else MASK for c in text[begin:end])
        return "".join(characters), settled


class ReplyFilter:
    """Holds an emission back while it may be part of a blocked word. Its stamp and count stay."""

    def __init__(self, blocklist: Blocklist) -> None:
        self._blocklist = blocklist
        self._held: list[Emission] = []
        self._before = ""  # the end of the text that has gone, which may be a word's start

    def add(self, event: Event) -> list[Event]:
        if isinstance(event, Emission):
            self._held.append(event)
            return self._release(is_final=False)
        return [*self._release(is_final=True), event] if isinstance(event, Finished) else [event]

    def _release(self, *, is_final: bool) -> list[Event]:
        text, end = self._before + "".join(e.text for e in self._held), len(self._before)
        text, settled = self._blocklist.masked(text, end, is_final=is_final)
        pieces = []
        for emission in self._held:
            start, end = end, end + len(emission.text)
            pieces.append((dataclasses.replace(emission, text=text[start:end]), end))
        released: list[Event] = [emission for emission, end in pieces if end <= settled]
        self._held = [emission for emission, end in pieces if end > settled]
        self._before = text[: len(text) - sum(len(e.text) for e in self._held)][-8:]
        return released


def _folded(text: str) -> tuple[str, list[int]]:
    """Without case, accents or invisible characters; and where each character came from."""
    kept = [
        (folded, place)
        for place, character in enumerate(text)
        for folded in unicodedata.normalize("NFKD", character).casefold()
        if unicodedata.category(folded) not in ("Mn", "Cf")
    ]
    return "".join(folded for folded, _ in kept), [place for _, place in kept]


def _pattern_of(entry: str) -> tuple[str, list[str], str]:
    """What must come before it, its steps, and what must come after."""
    words = _WORD_OF_ENTRY.findall(_folded(entry)[0])
    steps: list[str] = []
    for word in words:
        steps += [_BETWEEN_WORDS, *(step for c in word for step in (_MARKS, re.escape(c)))]
    start = f"(?<!{_LETTER})" if _has_spaces(words[0][0]) else ""
    if not _has_spaces(words[-1][-1]):
        return start, steps[2:], ""
    return start, steps[2:], f"{_LETTER}*" if entry.endswith("*") else f"(?!{_LETTER})"


def _has_spaces(letter: str) -> bool:
    """Whether its script puts spaces between words."""
    return not unicodedata.name(letter, "").startswith(("CJK", "HIRAGANA", "KATAKANA", "THAI"))
