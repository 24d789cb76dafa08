"""What a file can say of a question that has the right types, and still cannot be shown."""

from datetime import UTC, datetime

from splitsecond.store.records import UserMessage
from splitsecond.timeline.consistency import has_negative_size


def flaw_in(question: UserMessage) -> str | None:
    if not is_in_calendar(question.sent_at):
        return "its date is out of range"
    return "its hardware has a negative size" if has_negative_size(question.hardware) else None


def is_in_calendar(moment: datetime) -> bool:
    """In UTC, as it is stored, and in local time, as it is shown."""
    try:
        moment.astimezone(UTC).astimezone()
    except (OverflowError, OSError, ValueError):
        return False
    return True
