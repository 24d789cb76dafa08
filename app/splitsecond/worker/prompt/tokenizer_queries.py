"""Text to tokens and back, for clients that ask for that alone or write their own prompts."""

from collections.abc import Sequence

from splitsecond.errors import PlainError
from splitsecond.protocol.tokens import Piece, TokenizeRequest, Tokens, text_or_bytes
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.prompt.prompt_builder import PromptBuilder


def tokens_of(text: TokenizeRequest, prompts: PromptBuilder, vocabulary: Vocabulary) -> Tokens:
    cut = prompts.tokenize_marked if text.parse_special else vocabulary.tokenize
    tokens = prompts.with_start(cut(text.content)) if text.add_special else cut(text.content)
    if not text.with_pieces:
        return tokens
    return [Piece(token, text_or_bytes(vocabulary.spelling(token))) for token in tokens]


def spelled(tokens: Sequence[int], vocabulary: Vocabulary) -> str:
    """Raises `PlainError` for a number that is no token, which would crash the engine."""
    for token in tokens:
        if not 0 <= token < vocabulary.size:
            raise PlainError(f"{token} is no token: this model has 0 to {vocabulary.size - 1}.")
    return b"".join(map(vocabulary.spelling, tokens)).decode(errors="replace")
