"""The grammar compiler, which builds and caches llguidance matchers for one model's vocabulary."""

import pickle
import re
from functools import cached_property, lru_cache

from llguidance import LLTokenizer, TokenizerWrapper

from splitsecond.errors import PlainError
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.output.tool_call_formats import ToolCallFormat
from splitsecond.worker.structured.grammars import TOO_DEEP, Grammar, compiled, refusal
from splitsecond.worker.structured.matcher import GrammarMatcher
from splitsecond.worker.structured.trial_compile import source_of

MAX_CACHED_GRAMMARS = 16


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
