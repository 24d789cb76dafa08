"""What becomes of the pictures in tools' results, where a model cannot take them there."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from splitsecond.protocol.request import InlineImage, Message

PICTURE_LEFT_OUT = "[A picture is left out.]"


def with_notes(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Put a note in the place of each picture in a result, for a model that cannot see."""
    return tuple(_noted(m) if m.role == "tool" and m.pictures else m for m in messages)


def with_user_turns(messages: Sequence[Message]) -> list[Message]:
    """Move results' pictures into a user's turn. It follows all of a round's results."""
    turns = []
    for is_result, run in groupby(messages, lambda message: message.role == "tool"):
        caption = ""
        pictures: list[InlineImage] = []
        for message in run:
            if is_result and message.pictures:
                caption += f"The result of call {message.call_id} has these pictures:\n"
                pictures += [InlineImage(one.url, len(caption)) for one in message.pictures]
            turns.append(replace(message, pictures=()) if is_result else message)
        if pictures:
            turns.append(Message("user", caption, tuple(pictures)))
    return turns


def _noted(result: Message) -> Message:
    parts = []
    start = 0
    for picture in result.pictures:
        parts += [result.content[start : picture.at], PICTURE_LEFT_OUT]
        start = picture.at
    parts.append(result.content[start:])
    return replace(result, content="\n\n".join(filter(None, parts)), pictures=())
