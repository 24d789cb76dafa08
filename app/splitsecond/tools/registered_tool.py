"""A tool that can be run, with the context, result and error of a call."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from splitsecond.errors import PlainError
from splitsecond.protocol.request import Picture, Tool
from splitsecond.store.records import Attachment


class ToolError(PlainError):
    """A failed call. The error's text goes back to the model."""


@dataclass(frozen=True)
class ToolContext:
    attachments: Sequence[Attachment]  # These cover the whole branch. An image's text is empty.
    now: datetime  # It has a time zone.
    context_tokens: int | None = None  # This much of the context is still free, if it is known.
    sees_pictures: bool = False
    on_progress: Callable[[], None] = lambda: None  # The registry sets it, to restart the timeout.


@dataclass(frozen=True)
class RawPicture:
    """A picture as a server sent it. Neither its type nor its data has been checked."""

    media_type: str
    base64: str


@dataclass(frozen=True)
class ToolOutput:
    """What a tool returned, before it is fitted to the model."""

    parts: Sequence[str | RawPicture]
    is_error: bool = False


@dataclass(frozen=True)
class RegisteredTool:
    tool: Tool
    run: Callable[[dict[str, Any], ToolContext], Awaitable[str | ToolOutput]]
    server: str | None = None  # A built-in tool has no server, and needs no approval.
    fingerprint: str = ""  # Trust is stored under it, and so lapses when the tool changes.
    timeout_s: float | None = None  # Without one, the registry's default applies.


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
    pictures: tuple[Picture, ...] = ()


@dataclass(frozen=True)
class Parameter:
    """A built-in tool's one parameter. Small models cope with no more."""

    name: str
    description: str
    max_characters: int  # Without a bound, constrained output may never close the string.
    is_required: bool = True

    @property
    def schema(self) -> dict[str, Any]:
        text = {"type": "string", "description": self.description, "maxLength": self.max_characters}
        return {
            "type": "object",
            "properties": {self.name: text},
            "required": [self.name] if self.is_required else [],
            "additionalProperties": False,
        }

    def read(self, arguments: dict[str, Any]) -> str:
        """Validate and return the argument, since a remote engine need not keep to the schema."""
        if arguments.keys() - {self.name}:
            raise ToolError(f'The only argument is "{self.name}".')
        text = "" if arguments.get(self.name) is None else arguments[self.name]
        if not isinstance(text, str) or (self.is_required and not text.strip()):
            raise ToolError(f'Give "{self.name}" as text. {self.description}.')
        if len(text) > self.max_characters:
            raise ToolError(f'"{self.name}" is over {self.max_characters} characters. Shorten it.')
        return text.strip()
