"""The grammar matcher, which tracks one reply's position in a grammar."""

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from splitsecond.worker.backend import ComputeError, TokenMask


class GrammarMatcher:
    def __init__(self, native: LLMatcher, tokenizer: LLTokenizer) -> None:
        self._native = native
        self._tokenizer = tokenizer

    @property
    def is_complete(self) -> bool:
        """Return whether the grammar has matched and no token can follow."""
        return self._native.is_stopped() and self._native.is_accepting()

    def allowed(self) -> TokenMask:
        bits = np.frombuffer(self._native.compute_bitmask(), np.uint8)
        if self._native.is_error():
            reason = self._native.get_error().partition("\n")[0]
            raise ComputeError(f"the constraint could not be followed ({reason})")
        return np.unpackbits(bits, count=self._tokenizer.vocab_size, bitorder="little").view(bool)

    def ending_from(self, token: int) -> list[int]:
        """If all that follows this token is forced, return the ending as a prompt tokenises it."""
        ahead = self._native.deep_copy()
        whole = GrammarMatcher(self._native.deep_copy(), self._tokenizer)
        ahead.consume_token(token)
        ending = self._tokenizer.decode_bytes([token]) + ahead.compute_ff_bytes()
        tokens = self._tokenizer.tokenize_bytes(ending)
        return tokens if all(map(whole.take, tokens)) and whole.is_complete else []

    def with_quote(self, token: int) -> int:
        """Return the token for this text plus a quote, if that fits and would not end a string."""
        tokenizer = self._tokenizer
        quoted = tokenizer.tokenize_bytes(tokenizer.decode_bytes([token]) + b'"')
        is_in_text = self._native.validate_tokens([token, *tokenizer.tokenize_bytes(b"x")]) > 1
        return (
            quoted[0] if len(quoted) == 1 and self.allows(quoted[0]) and not is_in_text else token
        )

    def allows(self, token: int) -> bool:
        return self._native.validate_tokens([token]) == 1

    def take(self, token: int) -> bool:
        """Consume a token and return whether it fits. If it does not, the matcher is unusable."""
        return self._native.consume_token(token)

    def take_text(self, text: str) -> bool:
        """Consume a text and return whether it fits. If it does not, the matcher is unchanged."""
        tokens = self._tokenizer.greedy_tokenize(text)
        fits = self._native.validate_tokens(tokens) == len(tokens)
        return fits and self._native.consume_tokens(tokens)
