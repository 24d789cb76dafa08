"""The words in which servers say that a prompt is too long for the context."""

import re
from typing import NamedTuple

# These are our own, then llama-server's, then OpenAI's and vLLM's, and then any without the sizes.
_PATTERNS = (
    r"prompt is (?P<size>\d[\d,]*) tokens, and the context holds (?P<limit>\d[\d,]*)",
    r"\((?P<size>\d+) tokens\) exceeds the available context size \((?P<limit>\d+)",
    r"maximum context length is (?P<limit>\d+) tokens\D+(?P<size>\d+)",
    r"context (size|length|window|holds)",
)


class Overflow(NamedTuple):
    """The digits of the prompt's size and the context's, if the server gave them."""

    size: str = ""
    limit: str = ""


def overflow_in(reason: str) -> Overflow | None:
    for pattern in _PATTERNS:
        if found := re.search(pattern, reason):
            return Overflow(**{name: n.replace(",", "") for name, n in found.groupdict().items()})
    return None
