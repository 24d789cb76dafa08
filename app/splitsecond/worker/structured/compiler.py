"""Compiling grammars over one model's vocabulary, into matchers that each follow one reply."""

import pickle
import re
from functools import cached_property, lru_cache

import numpy as np
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from splitsecond.errors import PlainError
from splitsecond.worker.backend import ComputeError, TokenMask, Vocabulary
from splitsecond.worker.output.tool_call_formats import ToolCallFormat
from splitsecond.worker.structured.grammars import TOO_DEEP, Grammar, compiled, refusal
from splitsecond.worker.structured.trial_compile import source_of

MAX_CACHED_GRAMMARS = 16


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


class GrammarCompiler:
    def __init__(self, vocabulary: Vocabulary, call_format: ToolCallFormat) -> None:
        self.call_format = call_format
        self.vocabulary = vocabulary
        written = call_format.written("", "")
        # Grammars match the control tokens in a call's markup as if they were text.
        self.call_tokens = {
            special.token: text.encode()
            for text, special in vocabulary.special_tokens.items()
            if special.is_control and text and text in written
        }
        # Copies share what their grammar's lexer has learnt, so later replies are cheaper.
        self._compiled = lru_cache(MAX_CACHED_GRAMMARS)(
            lambda source: compiled(source, self._tokenizer)
        )
        self._sources = lru_cache(MAX_CACHED_GRAMMARS)(source_of)

    def matcher_for(self, grammar: Grammar) -> GrammarMatcher:
        try:
            grammar.check_size()
            native = self._compiled(self._sources(pickle.dumps(grammar)))
            if native.is_error():
                raise refusal(grammar, native)
        except RecursionError as error:
            raise PlainError(TOO_DEEP) from error
        return GrammarMatcher(native.deep_copy(), self._tokenizer)

    def forget(self) -> None:
        self._compiled.cache_clear()
        self._sources.cache_clear()

    @cached_property
    def _tokenizer(self) -> LLTokenizer:
        """Build the tokenizer on first use, since that takes a good part of a second."""
        tokens = _TokenizerAdapter(self.vocabulary, self.call_tokens)
        return LLTokenizer(TokenizerWrapper(tokens), eos_token=tokens.turn_ends)


class _TokenizerAdapter:
    """A vocabulary with llguidance's interface, which calls it to tokenise forced text."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary, call_tokens: dict[int, bytes]) -> None:
        self._vocabulary = vocabulary
        ids = range(vocabulary.size)
        self.turn_ends = [token for token in ids if vocabulary.ends_turn(token)]
        if not self.turn_ends:
            raise PlainError("This model has no end-of-turn token, so it cannot be constrained.")
        self.eos_token_id = self.turn_ends[0]
        self.tokens = [vocabulary.spelling(token) for token in ids]
        specials = vocabulary.special_tokens.values()
        controls = {special.token for special in specials if special.is_control}
        self.special_token_ids = sorted(controls - call_tokens.keys() | {*self.turn_ends})
        self._special_tokens = {text.decode(): token for token, text in call_tokens.items()}
        pattern = "|".join(map(re.escape, self._special_tokens)) or "(?!)"
        self._special_pattern = re.compile(f"({pattern})")
        # SentencePiece adds a leading space, so a line break goes first and its tokens are dropped.
        adds_space = b"".join(map(vocabulary.piece, vocabulary.tokenize("a"))) != b"a"
        self._lead = "\n" if adds_space else ""
        self._lead_tokens = len(vocabulary.tokenize(self._lead))
        self._bytes = {text[0]: token for token, text in enumerate(self.tokens) if len(text) == 1}

    def __call__(self, data: bytes) -> list[int]:
        tokens = []
        for index, part in enumerate(self._special_pattern.split(data.decode())):
            if index % 2:
                tokens.append(self._special_tokens[part])
            elif part:
                tokens += self._tokenize_exactly(part)
        return tokens

    def _tokenize_exactly(self, text: str) -> list[int]:
        """Fall back to byte tokens if tokenising changes the text, as SentencePiece does to "▁"."""
        tokens = self._vocabulary.tokenize(self._lead + text)[self._lead_tokens :]
        if b"".join(self.tokens[token] for token in tokens) == text.encode():
            return tokens
        return [self._bytes[byte] for byte in text.encode() if byte in self._bytes]
