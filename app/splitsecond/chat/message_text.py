"""The text that is made from a message: what the model reads, and the chat's title."""

from collections.abc import Sequence

from splitsecond.escapes import fenced
from splitsecond.store.records import Attachment

MAX_TITLE_LENGTH = 60


def as_prompt(message: str, attachments: Sequence[Attachment]) -> str:
    """Put the attachments before the message, so that they stay cached when it is edited."""
    texts = (attachment for attachment in attachments if not attachment.picture)
    return "\n\n".join(filter(None, [*map(framed, texts), message]))


def framed(attachment: Attachment) -> str:
    return f"{attachment.name}:\n{fenced(attachment.text)}"


def picture_left_out(name: str) -> str:
    return f"[The picture {name} is left out.]"


def title_of(message: str, attachments: Sequence[Attachment]) -> str:
    source = message.strip() or next((attachment.name for attachment in attachments), "")
    words = " ".join(source[: 10 * MAX_TITLE_LENGTH].split())
    if len(words) <= MAX_TITLE_LENGTH:
        return words
    start = words[:MAX_TITLE_LENGTH]
    if " " in start[MAX_TITLE_LENGTH // 2 :]:
        start = start.rpartition(" ")[0]
    return start.rstrip(".,") + "…"
