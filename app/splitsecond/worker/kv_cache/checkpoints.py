"""Checkpoints, for sliding-window and recurrent states, which cannot be truncated."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix

MAX_CHECKPOINTS = 12  # This limit is for each conversation.
# More typing can change how a message's last word is cut into tokens.
UNSTABLE_TOKENS = 4
MAX_OPENING = 24  # A template puts at most this many tokens between the last message and the reply.


def lengths_for(
    prompt: Sequence[int], ends_turn: Callable[[int], bool], *, has_tools: bool = False
) -> set[int]:
    """Return the lengths that later prompts are likely to share with this one.

    Other chats share its system prompt, an edit all but its last message, more typing or a
    follow-up nearly all of that message too, and a regeneration everything.
    """
    ends = [index + 1 for index, token in enumerate(prompt) if ends_turn(token)]
    is_closed = bool(ends) and len(prompt) - ends[-1] <= MAX_OPENING
    text_end = ends.pop() - 1 if is_closed else len(prompt) - UNSTABLE_TOKENS
    lengths = {*ends[:1], *ends[-1:], text_end - UNSTABLE_TOKENS, len(prompt)}
    if has_tools and not is_closed:  # The next round may render the reply's opening differently.
        lengths.add(len(prompt) - MAX_OPENING)
    return {length for length in lengths if length > 0}


def thin_out(prefixes: Sequence[CachedPrefix], budget_bytes: int) -> None:
    """Drop checkpoints down to the limits. The prefix that matters least must come first."""
    for prefix in prefixes:
        while len(prefix.checkpoints) > MAX_CHECKPOINTS:
            _drop_one(prefix)
    for prefix in prefixes:
        while prefix.checkpoints and bytes_in(prefixes) > budget_bytes:
            _drop_one(prefix)


def bytes_in(prefixes: Sequence[CachedPrefix]) -> int:
    states = {id(state): state for prefix in prefixes for state in prefix.checkpoints.values()}
    return sum(map(len, states.values()))


def _drop_one(prefix: CachedPrefix) -> None:
    """Drop the checkpoint nearest to the one before it. The last message's are dropped last."""
    steps = list(pairwise([0, *sorted(prefix.checkpoints)]))
    _, length = min(steps[:-3] or steps, key=lambda step: step[1] - step[0])
    del prefix.checkpoints[length]
