"""A tool, as the agent loop sees it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Tool
from splitsecond.store.records import Attachment


class ToolError(PlainError):
    """Its text goes back to the model."""


@dataclass(frozen=True)
class ToolContext:
    """Of one call."""

    attachments: Sequence[Attachment]  # of the whole branch; a picture's text is empty
    now: datetime  # aware


@dataclass(frozen=True)
class RegisteredTool:
    tool: Tool
    run: Callable[[dict[str, Any], ToolContext], Awaitable[str]]
    server: str | None = None  # a built-in tool has none, and needs no approval
    fingerprint: str = ""  # trust is stored under it, and so lapses when the tool changes


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
