"""Compiling grammars over one model's vocabulary, into matchers that each follow one reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from splitsecond.errors import PlainError
from splitsecond.worker.backend import ComputeError, TokenMask, Vocabulary
from splitsecond.worker.formats.call_format import CallFormat
from splitsecond.worker.formats.markup import any_of
from splitsecond.worker.structured.grammars import TOO_DEEP, CallGrammar, Grammar, compiled, refusal
from splitsecond.worker.structured.schemas import Schema
from splitsecond.worker.structured.trial_compile import source_of

MAX_CACHED_GRAMMARS = 16


class GrammarError(ComputeError):
    """A grammar compiled, and outgrew llguidance's limits only as it was followed."""


class GrammarMatcher:
    def __init__(
        self, native: LLMatcher, tokenizer: LLTokenizer, arguments: Mapping[str, Schema]
    ) -> None:
        self.arguments = arguments  # Calls must be parsed by these schemas, which are enforced.
        self.lead: list[int] = []  # These tokens must come before the grammar's own.
        self._native = native
        self._tokenizer = tokenizer

    @property
    def is_complete(self) -> bool:
        """Return whether the grammar has matched and no token can follow."""
        return self._native.is_stopped() and self.is_accepting

    @property
    def is_accepting(self) -> bool:
        return not self.lead and self._native.is_accepting()

    @property
    def forces_next(self) -> bool:
        """Return whether one token alone is allowed: the first of the text that must follow."""
        return bool(self.lead or self._native.compute_ff_tokens())

    def allowed(self) -> TokenMask:
        if self.lead:
            return np.equal(np.arange(self._tokenizer.vocab_size), self.lead[0])
        bits = np.frombuffer(self._native.compute_bitmask(), np.uint8)
        if self._native.is_error():
            reason = self._native.get_error().partition("\n")[0]
            raise GrammarError(f"the constraint could not be followed ({reason})")
        return np.unpackbits(bits, count=self._tokenizer.vocab_size, bitorder="little").view(bool)

    def ending_from(self, token: int) -> list[int]:
        """If all that follows this token is forced, return the ending as a prompt tokenises it."""
        ahead = self._native.deep_copy()
        whole = GrammarMatcher(self._native.deep_copy(), self._tokenizer, self.arguments)
        ahead.consume_token(token)
        ending = self._tokenizer.decode_bytes([token]) + ahead.compute_ff_bytes()
        tokens = self._tokenizer.tokenize_bytes(ending)
        return tokens if all(map(whole.take, tokens)) and whole.is_accepting else []

    def with_quote(self, token: int) -> int:
        """Return the token for this text plus a quote, if that fits and would not end a string."""
        tokenizer = self._tokenizer
        quoted = tokenizer.tokenize_bytes(tokenizer.decode_bytes([token]) + b'"')
        is_in_text = self._native.validate_tokens([token, *tokenizer.tokenize_bytes(b"x")]) > 1
        return (
            quoted[0] if len(quoted) == 1 and self.allows(quoted[0]) and not is_in_text else token
        )

    def allows(self, token: int) -> bool:
        return token == self.lead[0] if self.lead else self._native.validate_tokens([token]) == 1

    def take(self, token: int) -> bool:
        """Consume a token and return whether it fits. If it does not, the matcher is unusable."""
        return token == self.lead.pop(0) if self.lead else self._native.consume_token(token)

    def take_text(self, text: str) -> bool:
        """Consume a text and return whether it fits. If it does not, the matcher is unchanged."""
        tokens = self._tokenizer.greedy_tokenize(text)
        fits = self._native.validate_tokens(tokens) == len(tokens)
        return fits and self._native.consume_tokens(tokens)


@dataclass(frozen=True)
class _CacheKey:
    text: str
    grammar: Grammar = field(compare=False)


class GrammarCompiler:
    def __init__(self, vocabulary: Vocabulary, call_format: CallFormat) -> None:
        self.vocabulary = vocabulary
        self.controls = {
            special.token: text.encode()
            for text, special in vocabulary.special_tokens.items()
            if special.is_control and text
        }
        self._call_format = call_format
        # Copies share what their grammar's lexer has learnt, so later replies are cheaper.
        self._compiled = lru_cache(MAX_CACHED_GRAMMARS)(self._compile)

    def call_format(self, *, is_parallel: bool) -> CallFormat:
        return self._call_format if is_parallel else replace(self._call_format, next=())

    def tokenize_markup(self, markup: str) -> list[int]:
        """Tokenise markup that continues a reply, with its control tokens as such."""
        return (
            _tokenize_exactly(self.vocabulary, markup, self._controls_in(markup)) if markup else []
        )

    def matcher_for(self, grammar: Grammar) -> GrammarMatcher:
        if isinstance(grammar, CallGrammar):
            # A description may hold the date, and is no reason to compile again.
            tools = [replace(tool, description="") for tool in grammar.tools]
            controls = tuple(self._controls_in(self._call_format.markup))
            grammar = replace(grammar, tools=tools, controls=controls)
        try:
            native, arguments = self._compiled(_CacheKey(repr(grammar), grammar))
            if native.is_error():
                raise refusal(grammar, native)
        except RecursionError as error:
            raise PlainError(TOO_DEEP) from error
        return GrammarMatcher(native.deep_copy(), self._tokenizer, arguments)

    def forget(self) -> None:
        self._compiled.cache_clear()

    def _compile(self, key: _CacheKey) -> tuple[LLMatcher, dict[str, Schema]]:
        source, arguments = source_of(key.grammar)
        return compiled(source, self._tokenizer, key.grammar.scale), arguments

    @cached_property
    def _tokenizer(self) -> LLTokenizer:
        """Build the tokenizer on first use, since that takes a good part of a second."""
        # Grammars match the control tokens in a call's markup as if they were text.
        tokens = _TokenizerAdapter(self.vocabulary, self._controls_in(self._call_format.markup))
        return LLTokenizer(TokenizerWrapper(tokens), eos_token=tokens.turn_ends)

    def _controls_in(self, markup: str) -> dict[str, int]:
        data = markup.encode()
        return {text.decode(): token for token, text in self.controls.items() if text in data}


class _TokenizerAdapter:
    """A vocabulary with llguidance's interface, which calls it to tokenise forced text."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary, call_tokens: dict[str, int]) -> None:
        self._vocabulary = vocabulary
        ids = range(vocabulary.size)
        self.turn_ends = [token for token in ids if vocabulary.ends_turn(token)]
        if not self.turn_ends:
            raise PlainError("This model has no end-of-turn token, so it cannot be constrained.")
        self.eos_token_id = self.turn_ends[0]
        self.tokens = [vocabulary.spelling(token) for token in ids]
        specials = vocabulary.special_tokens.values()
        controls = {special.token for special in specials if special.is_control}
        self.special_token_ids = sorted(controls - {*call_tokens.values()} | {*self.turn_ends})
        self._call_tokens = call_tokens

    def __call__(self, data: bytes) -> list[int]:
        return _tokenize_exactly(self._vocabulary, data.decode(), self._call_tokens)


def _tokenize_exactly(vocabulary: Vocabulary, text: str, controls: dict[str, int]) -> list[int]:
    """Tokenise text that goes on from earlier tokens, so that its tokens spell just that text."""
    tokens = []
    for index, part in enumerate(re.split(f"({any_of(controls) or '(?!)'})", text)):
        if index % 2:
            tokens.append(controls[part])
        elif part:
            tokens += _tokenize_plain(vocabulary, part)
    return tokens


def _tokenize_plain(vocabulary: Vocabulary, text: str) -> list[int]:
    # SentencePiece adds a leading space, so a line break goes first and its tokens are dropped.
    for lead in ("", "\n"):
        tokens = vocabulary.tokenize(lead + text)[len(vocabulary.tokenize(lead)) if lead else 0 :]
        if b"".join(map(vocabulary.piece, tokens)) == text.encode():
            return tokens
    # It also changes some text, such as "▁".
    byte_tokens = _byte_tokens(vocabulary)
    return [byte_tokens[byte] for byte in text.encode() if byte in byte_tokens]


def _byte_tokens(vocabulary: Vocabulary) -> dict[int, int]:
    spellings = map(vocabulary.spelling, range(vocabulary.size))
    return {text[0]: token for token, text in enumerate(spellings) if len(text) == 1}
