"""A tool that can be run, with the context, result and error of a call."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Tool
from splitsecond.store.records import Attachment


class ToolError(PlainError):
    """A failed call. The error's text goes back to the model."""


@dataclass(frozen=True)
class ToolContext:
    attachments: Sequence[Attachment]  # These cover the whole branch. An image's text is empty.
    now: datetime  # It has a time zone.


@dataclass(frozen=True)
class RegisteredTool:
    tool: Tool
    run: Callable[[dict[str, Any], ToolContext], Awaitable[str]]
    server: str | None = None  # A built-in tool has no server, and needs no approval.
    fingerprint: str = ""  # Trust is stored under it, and so lapses when the tool changes.


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
