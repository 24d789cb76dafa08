"""Grammars to matchers, over one model's tokens."""

import pickle
import re
from functools import cached_property, lru_cache

from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from splitsecond.errors import PlainError
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.output.tool_call_formats import ToolCallFormat
from splitsecond.worker.structured.grammars import TOO_DEEP, Grammar, compiled, refusal
from splitsecond.worker.structured.matcher import GrammarMatcher
from splitsecond.worker.structured.trial_compile import source_of

REMEMBERED = 16


class GrammarCompiler:
    def __init__(self, vocabulary: Vocabulary, call_format: ToolCallFormat) -> None:
        self.call_format, self.vocabulary = call_format, vocabulary
        written = call_format.written("", "")
        # The control tokens that a call is written with count as their spelling.
        self.spelt = {
            special.token: text.encode()
            for text, special in vocabulary.special_tokens.items()
            if special.is_control and text and text in written
        }
        # Copies share what their grammar's lexer has learnt, so later replies are cheaper.
        self._compiled = lru_cache(REMEMBERED)(self._compile)
        self._sources = lru_cache(REMEMBERED)(source_of)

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

    def _compile(self, source: str) -> LLMatcher:
        return compiled(source, self._tokenizer)

    @cached_property
    def _tokenizer(self) -> LLTokenizer:
        """It takes a good part of a second, which a server without constraints never pays."""
        tokens = _Tokens(self.vocabulary, self.spelt)
        return LLTokenizer(TokenizerWrapper(tokens), eos_token=tokens.turn_ends)


class _Tokens:
    """A vocabulary under llguidance's names. It calls this to cut up text that is forced."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary, spelt: dict[int, bytes]) -> None:
        self._vocabulary = vocabulary
        every = range(vocabulary.size)
        self.turn_ends = [token for token in every if vocabulary.ends_turn(token)]
        if not self.turn_ends:
            raise PlainError("This model has no end-of-turn token, so it cannot be constrained.")
        self.eos_token_id = self.turn_ends[0]
        self.tokens = [vocabulary.spelling(token) for token in every]
        controls = {
            special.token for special in vocabulary.special_tokens.values() if special.is_control
        }
        self.special_token_ids = sorted(controls - spelt.keys() | {*self.turn_ends})
        self._special_tokens = {text.decode(): token for token, text in spelt.items()}
        self._special_pattern = re.compile(
            f"({'|'.join(map(re.escape, self._special_tokens)) or '(?!)'})"
        )
        # SentencePiece puts a space before any text, so that goes before a line break, and is cut.
        adds_space = b"".join(map(vocabulary.piece, vocabulary.tokenize("a"))) != b"a"
        self._lead = "\n" if adds_space else ""
        self._lead_tokens = len(vocabulary.tokenize(self._lead))
        self._bytes = {
            piece[0]: token for token, piece in enumerate(self.tokens) if len(piece) == 1
        }

    def __call__(self, data: bytes) -> list[int]:
        tokens = []
        for index, part in enumerate(self._special_pattern.split(data.decode())):
            if index % 2:
                tokens.append(self._special_tokens[part])
            elif part:
                tokens += self._exactly(part)
        return tokens

    def _exactly(self, text: str) -> list[int]:
        """SentencePiece reads a "▁" as a space."""
        tokens = self._vocabulary.tokenize(self._lead + text)[self._lead_tokens :]
        if b"".join(self.tokens[token] for token in tokens) == text.encode():
            return tokens
        return [self._bytes[byte] for byte in text.encode() if byte in self._bytes]
