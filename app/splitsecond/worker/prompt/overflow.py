"""What can be done about a prompt that does not fit. Nothing is dropped here: the user decides."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from splitsecond.protocol.request import Message, Request

# Leaving turns out changes the prompt's start, so all of it is read again. That should be rare.
SHARE_TO_FILL = 0.75


def explain_overflow(
    size_of: Callable[[Sequence[Message]], int], request: Request, tokens: int, limit: int
) -> tuple[str, int | None]:
    """The reason, and how many of the oldest turns should go, if that can help."""
    messages = request.messages
    starts = [index for index, message in enumerate(messages) if message.role == "user"]
    earlier_turns = len(starts) - 1

    def size_without(turns: int) -> int:
        return size_of(messages[: starts[0]] + messages[starts[turns] :])

    sizes = (
        f"This prompt is {tokens:,} tokens, and the context holds {limit:,}: no reply would fit."
    )
    if request.raw is not None:
        return f"{sizes} Shorten it.", None
    if earlier_turns > 0 and size_without(earlier_turns) < limit:
        room = SHARE_TO_FILL * limit
        return sizes, bisect_left(range(earlier_turns), True, key=lambda n: size_without(n) <= room)
    if request.assistant_prefix or messages[-1].role == "tool":
        return f"{sizes} This reply cannot grow any longer.", None
    if starts and starts[0] and size_of(messages[-1:]) < limit:
        return f"{sizes} Shorten the system prompt or the message.", None
    fewer = ", or give it fewer tools" if request.tools else ""
    return f"{sizes} Shorten the message{fewer}.", None
