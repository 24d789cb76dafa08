"""Tokens' bytes to whole characters."""

import codecs


class TextAssembler:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held_tokens = 0

    def add(self, piece: bytes) -> tuple[str, int] | None:
        """The text that this token completes and the tokens that it took, or None to hold it."""
        self._held_tokens += 1
        text = self._decoder.decode(piece)
        if not text:
            return None
        tokens, self._held_tokens = self._held_tokens, 0
        return text, tokens
