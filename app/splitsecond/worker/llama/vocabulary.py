"""A model's vocabulary and tokenizer."""

import ctypes
from collections.abc import Callable

import llama_cpp

from splitsecond.worker.backend import SpecialToken
from splitsecond.worker.llama.model import LlamaModel

_PIECE_BYTES = 16  # Most pieces fit, and a longer one takes a second call.
_MAX_PADDING = 128
_CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN

MAX_PIECE = 4096  # A word takes some 300 bytes of stack for each character.
_OVERLAP = 96

Tokenize = Callable[[str], list[int]]


class LlamaVocabulary:
    def __init__(self, model: LlamaModel) -> None:
        handle = llama_cpp.llama_model_get_vocab(model.handle)
        assert handle
        self._handle = handle
        self._pieces: dict[int, bytes] = {}
        self.size = llama_cpp.llama_vocab_n_tokens(handle)
        self.special_tokens: dict[str, SpecialToken] = {}
        self.turn_ends = frozenset(
            token for token in range(self.size) if llama_cpp.llama_vocab_is_eog(handle, token)
        )
        for token in range(self.size):
            attributes = llama_cpp.llama_vocab_get_attr(handle, token)
            if attributes & (_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED):
                self.special_tokens[self._text(token)] = SpecialToken(
                    token,
                    is_control=bool(attributes & _CONTROL),
                    lstrip=bool(attributes & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP),
                    rstrip=bool(attributes & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP),
                )
        bos = llama_cpp.llama_vocab_bos(handle)
        self.bos_text = self._text(bos)
        self.eos_text = self._text(llama_cpp.llama_vocab_eos(handle))
        self.required_bos = bos if bos >= 0 and llama_cpp.llama_vocab_get_add_bos(handle) else None

    def suppressed(self) -> list[int]:
        """Return the tokens that the model's file says must never be sampled."""
        count = ctypes.c_int32()
        tokens = llama_cpp.llama_vocab_get_suppress_tokens(self._handle, ctypes.pointer(count))
        return [tokens[index] for index in range(count.value)]

    def agrees_with(self, other: "LlamaVocabulary") -> bool:
        """Compare vocabularies, allowing for padding tokens, which differ within a family."""
        both = range(min(self.size, other.size))
        is_near = abs(self.size - other.size) <= _MAX_PADDING
        return is_near and all(self._text(token) == other._text(token) for token in both)

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        # At worst, each byte is a token after each space has become the three bytes of "▁".
        tokens = (llama_cpp.llama_token * (3 * len(data) + 3))()
        count = llama_cpp.llama_tokenize(
            self._handle, data, len(data), tokens, len(tokens), False, False
        )
        return tokens[:count]

    def piece(self, token: int) -> bytes:
        piece = self._pieces.get(token)
        if piece is None:
            piece = self._pieces[token] = self._piece(token, special=False)
        return piece

    def spelling(self, token: int) -> bytes:
        return self._piece(token, special=True)

    def _piece(self, token: int, room: int = _PIECE_BYTES, *, special: bool) -> bytes:
        buffer = ctypes.create_string_buffer(room)
        size = llama_cpp.llama_token_to_piece(self._handle, token, buffer, len(buffer), 0, special)
        if size < 0:
            return self._piece(token, -size, special=special)
        return buffer.raw[:size]

    def ends_turn(self, token: int) -> bool:
        return token in self.turn_ends

    def _text(self, token: int) -> str:
        if token == llama_cpp.LLAMA_TOKEN_NULL:
            return ""
        text: bytes = llama_cpp.llama_vocab_get_text(self._handle, token)
        return text.decode(errors="replace")


class GuardedVocabulary(LlamaVocabulary):
    """A vocabulary that is safe to give any text.

    llama.cpp's tokenizer overflows its stack on a long word when it splits by regex. It takes
    quadratic time on byte fallback or many special tokens, and throws if a byte has no token.
    """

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
        return _in_pieces(text, super().tokenize)


def _in_pieces(text: str, tokenize: Tokenize) -> list[int]:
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
