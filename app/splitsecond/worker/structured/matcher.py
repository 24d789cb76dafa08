"""One reply's way through its grammar."""

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from splitsecond.worker.backend import ComputeError, TokenMask


class GrammarMatcher:
    def __init__(self, native: LLMatcher, tokenizer: LLTokenizer) -> None:
        self._native, self._tokenizer = native, tokenizer

    @property
    def is_complete(self) -> bool:
        """Nothing can follow."""
        return self._native.is_stopped() and self._native.is_accepting()

    def allowed(self) -> TokenMask:
        bits = np.frombuffer(self._native.compute_bitmask(), np.uint8)
        if self._native.is_error():
            reason = self._native.get_error().partition("\n")[0]
            raise ComputeError(f"the constraint could not be followed ({reason})")
        return np.unpackbits(bits, count=self._tokenizer.vocab_size, bitorder="little").view(bool)

    def ending_from(self, token: int) -> list[int]:
        """If all after this token is forced, then both, in the tokens that a prompt would have."""
        ahead, whole = (
            self._native.deep_copy(),
            GrammarMatcher(self._native.deep_copy(), self._tokenizer),
        )
        ahead.consume_token(token)
        ending = self._tokenizer.decode_bytes([token]) + ahead.compute_ff_bytes()
        tokens = self._tokenizer.tokenize_bytes(ending)
        return tokens if all(map(whole.take, tokens)) and whole.is_complete else []

    def with_quote(self, token: int) -> int:
        """The token that adds a quote to it, if there is one, and that would not end free text."""
        tokenizer, fitting = self._tokenizer, self._native.validate_tokens
        quoted = tokenizer.tokenize_bytes(tokenizer.decode_bytes([token]) + b'"')
        is_in_text = fitting([token, *tokenizer.tokenize_bytes(b"x")]) > 1
        return quoted[0] if len(quoted) == 1 and fitting(quoted) and not is_in_text else token

    def allows(self, token: int) -> bool:
        return self._native.validate_tokens([token]) == 1

    def take(self, token: int) -> bool:
        """Whether it fits. If not, this is of no further use."""
        return self._native.consume_token(token)

    def take_text(self, text: str) -> bool:
        """The same, but if it does not fit, nothing changes."""
        tokens = self._tokenizer.greedy_tokenize(text)
        fits = self._native.validate_tokens(tokens) == len(tokens)
        return fits and self._native.consume_tokens(tokens)
