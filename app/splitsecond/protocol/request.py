"""What is asked of an engine: messages, with their pictures, tools and calls."""

import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from splitsecond.protocol.quantities import Count, PositiveCount
from splitsecond.protocol.sampling_params import SamplingParams

MAX_TOOLS = 128
TOOL_NAME_PATTERN = r"[A-Za-z0-9_.-]{1,64}"


@dataclass(frozen=True, slots=True)
class Tool:
    """What a model is told of a tool. `parameters` is a JSON Schema of an object."""

    name: Annotated[str, Field(pattern=f"^{TOOL_NAME_PATTERN}$")]
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str  # JSON
    id: str = ""


@dataclass(frozen=True, slots=True)
class PartialToolCall:
    """A call that was cut short. Its name is empty until all of that has been written."""

    name: str
    arguments: str
    tokens: Count  # that its round had written


@dataclass(frozen=True, slots=True)
class InlineImage:
    """A picture's data URL, and the index in a message's text before which it stands."""

    url: str
    at: Count = 0


@dataclass(frozen=True, slots=True)
class Picture:
    """Its `url` becomes an image's `src`, so one from a browser or a file can be nothing else."""

    url: Annotated[str, Field(pattern=r"^data:image/(png|jpeg);base64,[A-Za-z0-9+/]+={0,2}$")]
    width: PositiveCount
    height: PositiveCount


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    pictures: tuple[InlineImage, ...] = ()
    calls: tuple[ToolCall, ...] = ()  # that the assistant made
    call_id: str = ""  # that a tool answers


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    conversation: str | None  # without one, the cache goes by the prompt alone
    messages: tuple[Message, ...]
    options: SamplingParams = SamplingParams()
    is_from_page: bool = (
        False  # a page draws its events, so a crowded engine may send them in batches
    )
    assistant_prefix: str = ""  # text that the reply already has, and goes on from
    raw: str | tuple[int, ...] | None = None  # the whole prompt, in place of messages and template
    t0_ns: int | None = None  # when the server received it, if that was before the engine did
    may_persist: bool = False  # its conversation is in the history, so its state may go to disk
    cache_salt: str = ""  # only requests with the same salt share cached text
    group: str | None = None  # shared by several answers to one prompt, which is read once
    tools: tuple[Tool, ...] = ()
    must_call: tuple[str, ...] = ()  # the reply is a call of one of these
    # After a call, the model is kept for it until it is made again, or cancelled.
    has_rounds: bool = False
    # Who asks. Clients take turns, and so do each one's users, so that none can starve the others.
    client: str = ""
    user: str = ""
    partial_call: PartialToolCall | None = (
        None  # it follows `begun`, and the reply goes on inside it
    )

    @property
    def has_pictures(self) -> bool:
        return any(message.pictures for message in self.messages)

    def is_in(self, group: str | None) -> bool:
        return group is not None and group == self.group


def new_id() -> str:
    return secrets.token_hex(8)
