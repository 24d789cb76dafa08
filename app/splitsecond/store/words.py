"""Text as SQLite's full-text search needs it, in scripts whose words no space sets apart.

Chinese, Japanese and Thai have no spaces between words, and Korean has none before a particle or
inside a compound. Each of their characters is indexed as a token, and a word is looked for as a
phrase. A change here needs a migration that reindexes, from the `readable` text.
"""

import re
import unicodedata

_HANGUL = "\uac00-\ud7a3"
_THAI = "\u0e00-\u0e7f"
_KANA = "\u3040-\u30ff\uff66-\uff9f"
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
UNSPACED = _HANGUL + _THAI + _KANA + _HAN
UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")

BREAK = "\N{ZERO WIDTH SPACE}"
# SQLite takes this private character for a word. It stands for a space in Korean, so that no word
# is found across two others.
_SPACE = "\U000ffffd"
_KOREAN_SPACE = re.compile(rf"(?<=[{_HANGUL}])(?=[^\w\s]*\s\W*[{_HANGUL}])")
_RESERVED = re.compile(f"[\x00-\x08{_SPACE}]")


def composed(text: str) -> str:
    """Join the letters that macOS, for one, writes in parts."""
    return unicodedata.normalize("NFC", text)


def searchable(text: str) -> str:
    """Return the text with breaks between its tokens, for the index and for queries."""
    text = composed(_RESERVED.sub(" ", text))
    text = _KOREAN_SPACE.sub(_SPACE + BREAK, text)
    return UNSPACED_RUN.sub(lambda run: BREAK + BREAK.join(run[0]) + BREAK, text)


def readable(text: str) -> str:
    """Return searchable text without what was added to it."""
    return text.replace(BREAK, "").replace(_SPACE, "")
