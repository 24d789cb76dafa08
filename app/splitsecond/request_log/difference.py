"""The place where two texts first differ, widened to whole words, with the text around it."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from splitsecond.protocol.tokens import common_prefix_length

BEFORE_CHARACTERS = 80
AFTER_CHARACTERS = 120
MAX_CHANGE_CHARACTERS = 400
MAX_CHANGE_WORDS = 100  # Comparing words takes cubic time if they repeat.
MIN_AGREEMENT = 10  # A change is over once the texts agree for this many characters.
MAX_QUOTED_CHARACTERS = 40

# A time, a date or a version is one word. Any other character stands alone, as in Chinese.
_WORD = re.compile(r"[0-9A-Za-zÀ-ӿ_]+(?:[:./-][0-9A-Za-z]+)*|.", re.DOTALL)


@dataclass(frozen=True)
class Excerpt:
    changed: str
    after: str


@dataclass(frozen=True)
class Difference:
    offset: int  # This many characters are the same in both texts.
    before: str
    old: Excerpt
    new: Excerpt

    @property
    def is_quotable(self) -> bool:
        """Return whether a few words replaced a few others, so that a sentence can quote both."""
        texts = self.old.changed.strip(), self.new.changed.strip()
        return all(0 < len(text) <= MAX_QUOTED_CHARACTERS and "\n" not in text for text in texts)


def first_difference(old: str, new: str) -> Difference:
    offset = common_prefix_length(old, new)
    start = max(0, offset - BEFORE_CHARACTERS)
    old_words, new_words = (
        _WORD.findall(text, start, offset + MAX_CHANGE_CHARACTERS) for text in (old, new)
    )
    same = common_prefix_length(old_words, new_words)
    before = "".join(old_words[:same])
    old_words, new_words = (words[same:][:MAX_CHANGE_WORDS] for words in (old_words, new_words))
    old_count, new_count = _changed_counts(old_words, new_words)

    def excerpt(text: str, words: list[str]) -> Excerpt:
        changed = "".join(words)
        end = start + len(before) + len(changed)
        has_more = end + AFTER_CHARACTERS < len(text)
        return Excerpt(changed, text[end : end + AFTER_CHARACTERS] + "…" * has_more)

    return Difference(
        offset,
        "…" * (start > 0) + before,
        excerpt(old, old_words[:old_count]),
        excerpt(new, new_words[:new_count]),
    )


def _changed_counts(old: list[str], new: list[str]) -> tuple[int, int]:
    """Return how many words of each text come before the two agree again."""
    for match in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        agreed = "".join(old[match.a : match.a + match.size])
        is_last = (match.a + match.size, match.b + match.size) == (len(old), len(new))
        if len(agreed) >= MIN_AGREEMENT or is_last:
            return match.a, match.b
    return len(old), len(new)
