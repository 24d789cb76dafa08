"""A message that is being typed or sent, and the limits on its size."""

from dataclasses import dataclass

from splitsecond.errors import PlainError
from splitsecond.limits import MAX_MESSAGE_CHARACTERS, require_short
from splitsecond.store.records import Attachment

MAX_ATTACHMENTS = 20


@dataclass(frozen=True)
class UnsentMessage:
    message: str
    attachments: tuple[Attachment, ...] = ()
    id: str | None = None  # The sender chooses it, so that sending twice runs once.
    instead_of: str | None = None  # The message is an edit or a regeneration of this turn.
    assistant_prefix: str = ""  # The reply starts with this text.

    def check(self) -> None:
        if not self.message.strip() and not self.attachments:
            raise PlainError("The message is empty.")
        self.check_size()

    def check_size(self) -> None:
        if len(self.attachments) > MAX_ATTACHMENTS:
            raise PlainError(f"A message may have {MAX_ATTACHMENTS} attachments. Remove some.")
        size = len(self.message) + sum(len(attachment.text) for attachment in self.attachments)
        require_short(size, MAX_MESSAGE_CHARACTERS, "This message")
