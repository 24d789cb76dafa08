"""A vocabulary that can be given any text.

The engine's tokenizer overflows its stack on a long word where it splits by regex, takes quadratic
time where it falls back to bytes or finds many markers, and throws where it lacks a byte.
"""

from collections.abc import Callable

import llama_cpp

from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import LlamaVocabulary

MAX_PIECE = 4096  # characters. A word takes some 300 bytes of stack for each
_OVERLAP = 96

Tokenize = Callable[[str], list[int]]


class GuardedVocabulary(LlamaVocabulary):
    def __init__(self, model: LlamaModel) -> None:
        super().__init__(model)
        self._alphabet: set[str] | None = None  # where some characters have no tokens
        if llama_cpp.llama_vocab_type(self._handle) == llama_cpp.LLAMA_VOCAB_TYPE_SPM:
            texts = set(map(self._text, range(self.size)))
            if any(f"<0x{byte:02X}>" not in texts for byte in range(256)):
                self._alphabet = texts | {" "}

    def tokenize(self, text: str) -> list[int]:
        if alphabet := self._alphabet:  # left out, as the engine does for a byte-level vocabulary
            text = "".join(c for c in text if c in alphabet or _in_bytes(c) <= alphabet)
        return in_pieces(text, super().tokenize)


def in_pieces(text: str, tokenize: Tokenize) -> list[int]:
    """Each is read after the end of the one before, or SentencePiece would give it a space."""
    tokens: list[int] = []
    lead, start = "", 0
    while start < len(text):
        end, next_lead = _cut(text, start + MAX_PIECE, tokenize)
        piece = text[start:end]
        tokens += (lead and _after(lead, piece, tokenize)) or tokenize(piece)
        lead, start = next_lead, end
    return tokens


def _cut(text: str, latest: int, tokenize: Tokenize) -> tuple[int, str]:
    """Where a token ends, as far as the characters around it tell, and those before it."""
    if latest < len(text):
        for cut in range(latest, latest - _OVERLAP // 2, -1):
            lead = text[latest - _OVERLAP : cut]
            if _after(lead, text[cut : latest + _OVERLAP], tokenize):
                return cut, lead
    return latest, ""


def _after(lead: str, text: str, tokenize: Tokenize) -> list[int]:
    """The text's tokens where it follows `lead`. None, if it would change those of `lead`."""
    first, both = tokenize(lead), tokenize(lead + text)
    return both[len(first) :] if both[: len(first)] == first else []


def _in_bytes(character: str) -> set[str]:
    return {f"<0x{byte:02X}>" for byte in character.encode()}
