"""Noticing that Ollama cut a prompt to fit its context, which it only writes to its own log."""

import re
from collections.abc import Iterable
from itertools import islice

from splitsecond.protocol.request import Request
from splitsecond.timeline.reasoning import CLOSING

# Chinese, Japanese and Korean have few spaces, so three of their characters count as a word.
_UNSPACED = "\u3000-\u9fff\uac00-\ud7af"
_WORD = re.compile(f"[{_UNSPACED}]{{1,3}}|[^\\s{_UNSPACED}]+")
# A token seldom spans words, so a whole prompt has fewer words than this for each token.
MAX_WORDS_PER_TOKEN = 1.1


def is_truncated(request: Request, prompt_tokens: int) -> bool:
    """Return whether the request has too many words for the prompt that the server counted."""
    words = (word for text in _texts(request) for word in _WORD.finditer(text))
    return any(islice(words, int(prompt_tokens * MAX_WORDS_PER_TOKEN), None))


def _texts(request: Request) -> Iterable[str]:
    if isinstance(request.raw, str):
        return [request.raw]
    # A template may leave out earlier reasoning.
    return (
        message.content.rpartition(CLOSING)[2] if message.role == "assistant" else message.content
        for message in request.messages
    )
