"""Reshaping a chat for a template that is strict about roles. No text is ever lost."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from splitsecond.protocol.request import Message

_BLANK = " "  # Some templates refuse an empty turn.


def with_systems_folded(messages: Sequence[Message], *, keeps_first: bool) -> list[Message]:
    """Turn system messages into user messages in place, so the prompt's start is unchanged."""
    kept = list(takewhile(lambda m: keeps_first and m.role == "system", messages))
    rest = (replace(m, role="user") if m.role == "system" else m for m in messages[len(kept) :])
    return _merged([*kept, *rest])


def alternating(messages: Sequence[Message]) -> list[Message]:
    """Add blank turns so that the user starts, and never directly follows a tool's result."""
    turns: list[Message] = []
    for message in _merged(messages):
        previous = turns[-1].role if turns else "system"
        if message.role == "assistant" and previous == "system":
            turns.append(Message("user", _BLANK))
        elif message.role == "user" and previous == "tool":
            turns.append(Message("assistant", _BLANK))
        is_empty = message.role == "assistant" and not (message.content or message.calls)
        turns.append(replace(message, content=_BLANK) if is_empty else message)
    return turns


def with_single_calls(messages: Sequence[Message]) -> list[Message]:
    """Give each call a turn of its own, which its result follows."""
    turns: list[Message] = []
    waiting: list[Message] = []
    for message in messages:
        if message.role != "tool":
            turns += waiting
            later = (Message("assistant", "", calls=(call,)) for call in message.calls[1:])
            waiting = [replace(message, calls=message.calls[:1]), *later]
            continue
        # Results may come in any order. One without a matching id answers the next call.
        answered = (turn for turn in waiting if turn.calls and turn.calls[0].id == message.call_id)
        if turn := next(answered, waiting[0] if waiting else None):
            waiting.remove(turn)
            turns.append(turn)
        turns.append(message)
    return turns + waiting


def _merged(messages: Iterable[Message]) -> list[Message]:
    """Join adjacent messages of one role, except tool results and those that follow a call."""
    runs: list[list[Message]] = []
    for message in messages:
        last = runs[-1][-1] if runs else None
        if last and last.role == message.role != "tool" and not last.calls:
            runs[-1].append(message)
        else:
            runs.append([message])
    return [
        replace(
            run[-1],
            content=_paragraphs(message.content for message in run),
            reasoning=_paragraphs(message.reasoning for message in run),
        )
        for run in runs
    ]


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))
