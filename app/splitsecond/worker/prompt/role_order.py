"""A chat rearranged for templates that are strict about roles. No text is lost. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from splitsecond.protocol.request import Message

_NOTHING = " "  # some refuse an empty turn


def with_systems_folded(messages: Sequence[Message], *, keeps_first: bool) -> list[Message]:
    """A later one stays in its place, as the user's words, so the prompt's start is unchanged."""
    kept = list(takewhile(lambda m: keeps_first and m.role == "system", messages))
    rest = (replace(m, role="user") if m.role == "system" else m for m in messages[len(kept) :])
    return _merged([*kept, *rest])


def alternating(messages: Sequence[Message]) -> list[Message]:
    """The user begins, and is answered before speaking again. A tool's result is no answer."""
    turns: list[Message] = []
    for message in _merged(messages):
        previous = turns[-1].role if turns else "system"
        if message.role == "assistant" and previous == "system":
            turns.append(Message("user", _NOTHING))
        elif message.role == "user" and previous == "tool":
            turns.append(Message("assistant", _NOTHING))
        is_empty = message.role == "assistant" and not (message.content or message.calls)
        turns.append(replace(message, content=_NOTHING) if is_empty else message)
    return turns


def _merged(messages: Iterable[Message]) -> list[Message]:
    runs: list[list[Message]] = []
    for message in messages:
        last = runs[-1][-1] if runs else None
        if last and last.role == message.role != "tool" and not last.calls:
            runs[-1].append(message)
        else:
            runs.append([message])
    return [
        replace(run[-1], content="\n\n".join(m.content for m in run if m.content))
        if len(run) > 1
        else run[0]
        for run in runs
    ]
