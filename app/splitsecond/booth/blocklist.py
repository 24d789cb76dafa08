"""The blocklist. It finds the operator's blocked words in prompts, and masks them in replies.

An entry matches whole words, whatever their case, accents or Markdown marks. An entry that ends
in * also matches every word that starts with it.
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
_WORD_OF_ENTRY = re.compile(r"[^-\s_*'’]+")  # Other symbols belong to the word, as in "c++".


def checked_entry(entry: str) -> str:
    if not re.search(_LETTER, _folded(entry)[0]) or "*" in entry.removesuffix("*"):
        raise ValueError("give a word or a phrase, with a * at its end at most")
    return entry


class Blocklist:
    def __init__(self, entries: Iterable[str]) -> None:
        whole, partial = [], []
        for entry in entries:
            start, steps, end = _pattern_of(entry)
            whole.append(start + "".join(steps) + end)
            # A partial match is any prefix of the entry that reaches the end of the text.
            rest = "".join(rf"(?:{step}|\Z)" for step in steps[1:])
            partial.append(start + steps[0] + rest + (end if entry.endswith("*") else "") + r"\Z")
        self._whole = re.compile("|".join(whole) or "(?!)")
        self._partial = re.compile("|".join(partial) or "(?!)")

    def blocks(self, text: str) -> bool:
        return bool(self._whole.search(_folded(text)[0]))

    def masked(self, text: str, start: int, *, is_final: bool) -> tuple[str, int]:
        """Mask blocked words from `start` on. Also return the length that can no longer change."""
        folded, offsets = _folded(text)
        first = next((n for n, offset in enumerate(offsets) if offset >= start), len(folded))
        undecided = None if is_final else self._partial.search(folded, first)
        offsets.append(len(text))
        settled = offsets[undecided.start()] if undecided else len(text)
        characters = list(text)
        for match in self._whole.finditer(folded, first):
            begin, end = offsets[match.start()], offsets[match.end()]
            if end > settled:
                return "".join(characters), min(settled, begin)
            characters[begin:end] = (c if c.isspace() else MASK for c in text[begin:end])
        return "".join(characters), settled


class ReplyFilter:
    """A filter that delays text which may start a blocked word. Timestamps and counts stay."""

    def __init__(self, blocklist: Blocklist) -> None:
        self._blocklist = blocklist
        self._held: list[Emission] = []
        self._tail = ""  # The tail of the released text shows whether a word starts next.

    def add(self, event: Event) -> list[Event]:
        if isinstance(event, Emission):
            self._held.append(event)
            return self._release(is_final=False)
        return [*self._release(is_final=True), event] if isinstance(event, Finished) else [event]

    def _release(self, *, is_final: bool) -> list[Event]:
        text = self._tail + "".join(emission.text for emission in self._held)
        end = len(self._tail)
        text, settled = self._blocklist.masked(text, end, is_final=is_final)
        pieces = []
        for emission in self._held:
            start, end = end, end + len(emission.text)
            pieces.append((dataclasses.replace(emission, text=text[start:end]), end))
        released: list[Event] = [emission for emission, end in pieces if end <= settled]
        self._held = [emission for emission, end in pieces if end > settled]
        self._tail = text[: len(text) - sum(len(e.text) for e in self._held)][-8:]
        return released


def _folded(text: str) -> tuple[str, list[int]]:
    """Strip case, accents and invisible characters. Also return each character's old index."""
    kept = [
        (folded, offset)
        for offset, character in enumerate(text)
        for folded in unicodedata.normalize("NFKD", character).casefold()
        if unicodedata.category(folded) not in ("Mn", "Cf")
    ]
    return "".join(folded for folded, _ in kept), [offset for _, offset in kept]


def _pattern_of(entry: str) -> tuple[str, list[str], str]:
    """Return an entry's regex in parts: the boundary before it, its steps and its ending."""
    words = _WORD_OF_ENTRY.findall(_folded(entry)[0])
    steps: list[str] = []
    for word in words:
        steps.append(_BETWEEN_WORDS)
        for character in word:
            steps += [_MARKS, re.escape(character)]
    del steps[:2]  # A match starts at the entry's first character.
    start = f"(?<!{_LETTER})" if _has_spaces(words[0][0]) else ""
    if not _has_spaces(words[-1][-1]):
        return start, steps, ""
    return start, steps, f"{_LETTER}*" if entry.endswith("*") else f"(?!{_LETTER})"


def _has_spaces(letter: str) -> bool:
    """Return whether the letter's script puts spaces between words."""
    return not unicodedata.name(letter, "").startswith(("CJK", "HIRAGANA", "KATAKANA", "THAI"))
