"""A model's vocabulary and tokenizer."""

import ctypes

import llama_cpp

from splitsecond.worker.backend import SpecialToken
from splitsecond.worker.llama.model import LlamaModel

_PIECE_BYTES = 16  # Most pieces fit, and a longer one takes a second call.
_MAX_PADDING = 128
_CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN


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
                    eats_space_before=bool(attributes & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP),
                    eats_space_after=bool(attributes & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP),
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
