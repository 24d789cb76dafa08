"""A vocabulary that is safe to give any text.

llama.cpp's tokenizer overflows its stack on a long word when it splits by regex. It takes quadratic
time when it falls back to bytes or finds many special tokens, and throws if a byte has no token.
"""

from collections.abc import Callable

import llama_cpp

from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import LlamaVocabulary

MAX_PIECE = 4096  # A word takes some 300 bytes of stack for each character.
_OVERLAP = 96

Tokenize = Callable[[str], list[int]]


class GuardedVocabulary(LlamaVocabulary):
    def __init__(self, model: LlamaModel) -> None:
        super().__init__(model)
        self._alphabet: set[str] | None = None  # This is set if some characters have no token.
        if llama_cpp.llama_vocab_type(self._handle) == llama_cpp.LLAMA_VOCAB_TYPE_SPM:
            texts = set(map(self._text, range(self.size)))
            if any(f"<0x{byte:02X}>" not in texts for byte in range(256)):
                self._alphabet = texts | {" "}

    def tokenize(self, text: str) -> list[int]:
        # Such characters are dropped, as llama.cpp does for a byte-level vocabulary.
        if alphabet := self._alphabet:
            text = "".join(c for c in text if c in alphabet or _in_bytes(c) <= alphabet)
        return in_pieces(text, super().tokenize)


def in_pieces(text: str, tokenize: Tokenize) -> list[int]:
    """Tokenise in pieces. Each follows the end of the last, or SentencePiece would add a space."""
    tokens: list[int] = []
    lead, start = "", 0
    while start < len(text):
        end, next_lead = _cut(text, start + MAX_PIECE, tokenize)
        piece = text[start:end]
        tokens += (lead and _after(lead, piece, tokenize)) or tokenize(piece)
        lead, start = next_lead, end
    return tokens


def _cut(text: str, latest: int, tokenize: Tokenize) -> tuple[int, str]:
    """Find a token boundary at or before `latest`. Return it and the text that leads up to it."""
    if latest < len(text):
        for cut in range(latest, latest - _OVERLAP // 2, -1):
            lead = text[latest - _OVERLAP : cut]
            if _after(lead, text[cut : latest + _OVERLAP], tokenize):
                return cut, lead
    return latest, ""


def _after(lead: str, text: str, tokenize: Tokenize) -> list[int]:
    """Return the text's tokens when it follows `lead`, or none if it changes the lead's tokens."""
    first, both = tokenize(lead), tokenize(lead + text)
    return both[len(first) :] if both[: len(first)] == first else []


def _in_bytes(character: str) -> set[str]:
    return {f"<0x{byte:02X}>" for byte in character.encode()}
