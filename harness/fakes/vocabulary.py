"""Vocabularies for scripted backends, with a token for each byte and a few special tokens."""

import re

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


class ControlledVocabulary(ByteVocabulary):
    """A byte vocabulary with further control tokens."""

    def __init__(self, controls: tuple[str, ...]) -> None:
        super().__init__()
        self.controls = controls
        self.size = THINK + 1 + len(controls)
        self.special_tokens |= {
            text: SpecialToken(n, True) for n, text in enumerate(controls, THINK + 1)
        }

    def piece(self, token: int) -> bytes:
        return b"<think>" if token == THINK else super().piece(token)

    def spelling(self, token: int) -> bytes:
        return (
            self.controls[token - THINK - 1].encode() if token > THINK else super().spelling(token)
        )

    def as_written(self, text: str) -> list[int]:
        """Tokenise a text as a model writes it, with control tokens rather than their spellings."""
        parts = re.split(f"({'|'.join(map(re.escape, self.controls)) or '(?!)'})", text)
        return [
            token
            for part in parts
            for token in (
                [self.special_tokens[part].token] if part in self.controls else part.encode()
            )
        ]
