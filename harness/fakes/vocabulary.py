"""A vocabulary for scripted backends: a token for each byte, and three special tokens."""

from splitsecond.worker.backend import SpecialToken

BOS, END, THINK = 256, 257, 258


class ByteVocabulary:
    size = THINK + 1
    bos_text, eos_text = "<s>", "<end>"
    required_bos: int | None = None

    def __init__(self) -> None:
        self.special_tokens = {
            "<s>": SpecialToken(BOS, is_control=True),
            "<end>": SpecialToken(END, is_control=True),
            "<think>": SpecialToken(THINK, is_control=False),
        }

    def tokenize(self, text: str) -> list[int]:
        # As in llama.cpp, a special token that is not a control token matches in plain text.
        return [THINK if b == 255 else b for b in text.encode().replace(b"<think>", b"\xff")]

    def piece(self, token: int) -> bytes:
        return bytes([token]) if token < BOS else b""

    def spelling(self, token: int) -> bytes:
        return self.piece(token) or [b"<s>", b"<end>", b"<think>"][token - BOS]

    def ends_turn(self, token: int) -> bool:
        return token == END
