"""The changes to a program's system messages that keep its prompt's prefix in the cache."""

import re
from collections.abc import Sequence
from dataclasses import replace

from splitsecond.protocol.request import Message

BILLING_HEADER = "x-anthropic-billing-header"

# A gateway may join the blocks with nothing between, so text after the last "key=value;" is kept.
_BILLING_LINE = re.compile(
    rf"^{BILLING_HEADER}:(?:(?: *\w+=[^;\n]*;)++(?! *\w+=)|.*)\s*", re.MULTILINE
)


def without_billing_header(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Drop the line with which Claude Code starts its prompt, which differs in each chat."""
    kept = []
    for message in messages:
        if message.role != "system" or BILLING_HEADER not in message.content:
            kept.append(message)
        elif content := _BILLING_LINE.sub("", message.content):
            kept.append(replace(message, content=content))
    return tuple(kept) or messages  # A chat needs a message.


def with_systems_in_results(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Join each system message that follows a tool's result to that result.

    On its own it would start a turn, and templates drop the reasoning of earlier turns.
    """
    groups: list[list[Message]] = []
    for message in messages:
        if message.role == "system" and groups and groups[-1][0].role == "tool":
            groups[-1].append(message)
        else:
            groups.append([message])
    return tuple(map(_joined, groups))


def _joined(group: list[Message]) -> Message:
    if len(group) == 1:
        return group[0]
    return replace(group[0], content="\n\n".join(message.content for message in group))
