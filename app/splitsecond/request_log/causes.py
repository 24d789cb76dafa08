"""Naming what changed between two prompts, from the requests that they were rendered from."""

import re
from dataclasses import dataclass
from typing import Literal

from splitsecond.protocol.request import Request
from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.request_log.difference import Difference
from splitsecond.request_log.prompt import LoggedPrompt, Role

ChangeCause = Literal[
    "clock",
    "edited",
    "last_message",  # It may be another question, rather than an edit.
    "removed",  # Messages were left out.
    "picture",
    "tools_reordered",
    "tools_changed",
    "reasoning_dropped",  # The client did not send it back.
    "reasoning_hidden",  # The client sent it back, but the template left it out.
    "reply_changed",
    "retokenized",
    "template",
]

MAX_MARKUP_CHARACTERS = 80  # A template puts no more than this between a difference and its text.

_CLOCK = re.compile(
    r"\d:\d\d|\d{4}[-/.]\d\d?[-/.]\d|\b\d\d?/\d\d?/\d\d|\b\d\d?\.\d\d?\.20\d\d\b"
    r"|\b1\d{9}(\d{3})?\b"
    r"|\d[年月日时時]|\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.? \d"
)
_DATE_CHARACTERS = 12  # The changed word may be only the day, as in "30 December 2026".


@dataclass(frozen=True)
class Change:
    cause: ChangeCause
    part: Role | Literal["tools"] | None = None
    message: int = 0  # This counts the messages of that role from 1, as each protocol would.
    tools: tuple[str, ...] = ()  # These were added, removed or edited.


def change_between(
    old: LoggedPrompt, new: LoggedPrompt, request: Request, prefix: int, difference: Difference
) -> Change:
    """Name the change at the token after `prefix`, where the texts have this difference."""
    offset = difference.offset
    if max(old.tokens[prefix], new.tokens[prefix]) < 0:
        return Change("picture")
    if offset >= min(len(old.text), new.prompt_characters):
        return Change("retokenized")
    index = common_prefix_length(old.messages, new.messages)
    is_edited = index < min(len(old.messages), len(new.messages))
    is_in_edit = is_edited and _is_at(request.messages[index].content.strip(), new.text, offset)
    # A client may hold reasoning in a reply's content, so dropping it can look like an edit.
    later = new.messages[index : index + 1] if is_in_edit else new.messages
    has_reply = any(message.role == "assistant" for message in later)
    for head in old.reasonings if has_reply else ():
        if _is_at(head, old.text, offset) and not _is_at(head, new.text, offset):
            was_sent = new.reasonings.count(head) >= old.reasonings.count(head)
            return Change("reasoning_hidden" if was_sent else "reasoning_dropped")
    if offset >= old.prompt_characters and request.messages:
        return Change("reply_changed")
    if list(old.tools.items()) != list(new.tools.items()) and not is_in_edit:
        names = tuple(n for n in old.tools | new.tools if old.tools.get(n) != new.tools.get(n))
        is_clock = names and _is_clock(difference)
        cause: ChangeCause = "tools_changed" if names else "tools_reordered"
        return Change("clock" if is_clock else cause, "tools", tools=names)
    if not is_edited:
        cause = "template" if request.messages else "edited"
        return Change("clock" if _is_clock(difference) else cause)
    if new.messages[index] in old.messages[index + 1 :]:
        return Change("removed")
    role = new.messages[index].role
    number = sum(message.role == role for message in new.messages[: index + 1])
    cause = "last_message" if index == len(new.messages) - 1 else "edited"
    return Change("clock" if _is_clock(difference) else cause, role, number)


def _is_at(part: str, text: str, offset: int) -> bool:
    """Return whether `part` stands in `text` at `offset`, or just beside it."""
    reach = len(part) + MAX_MARKUP_CHARACTERS
    return bool(part) and text.find(part, max(0, offset - len(part) - 1), offset + reach) >= 0


def _is_clock(difference: Difference) -> bool:
    before = difference.before[-_DATE_CHARACTERS:]

    def has_clock(changed: str, after: str) -> bool:
        matches = _CLOCK.finditer(before + changed + after[:_DATE_CHARACTERS])
        end = len(before) + len(changed)
        return any(match.start() <= end + 1 and match.end() > len(before) for match in matches)

    excerpts = difference.old, difference.new
    return difference.is_quotable and all(has_clock(e.changed, e.after) for e in excerpts)
