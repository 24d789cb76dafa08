"""Whether a reply that is held to a constraint may call again after a tool's result.

The constraint rules out the words that a model would answer with, and a call is often the likeliest
of what is left. Left to that choice, it calls for ever.
"""

from collections.abc import Sequence
from itertools import takewhile

from splitsecond.protocol.request import Message


def follows_result(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1].role == "tool"


def has_repeated_a_call(messages: Sequence[Message]) -> bool:
    """Say whether the same call was made twice since the user last spoke."""
    reply = takewhile(lambda message: message.role != "user", reversed(messages))
    calls = [(call.name, call.arguments) for message in reply for call in message.calls]
    return len(set(calls)) < len(calls)
