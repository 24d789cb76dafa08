"""A request to an engine, and its messages, images, tools and tool calls."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import from_json

from splitsecond.protocol.quantities import Count, PositiveCount
from splitsecond.protocol.sampling_params import SamplingParams

MAX_TOOLS = 1024
# MCP allows 128 characters, and an agent puts its server's name before them.
TOOL_NAME_PATTERN = r"[A-Za-z0-9_.-]{1,256}"


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool's definition, as the model sees it. `parameters` is a JSON Schema of an object."""

    name: Annotated[str, Field(pattern=f"^{TOOL_NAME_PATTERN}$")]
    description: str
    parameters: dict[str, Any]
    is_strict: bool = False  # A keyword that cannot be enforced refuses only a strict tool.

    @property
    def definition(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str  # This is a JSON object, unless the call was cut off or another model made it.
    id: str = ""
    extra: dict[str, Any] | None = None  # A remote server wants this back, as `extra_content`.

    @property
    def object_text(self) -> str:
        """Return the arguments as the JSON object that templates and servers insist on.

        An object that was cut off is closed. Any other text becomes the value of one key.
        """
        text = self.arguments.strip() or "{}"
        for partial in ("off", "trailing-strings"):
            # Unlike orjson, `from_json` keeps any integer. Unlike json, it refuses a surrogate.
            with suppress(ValueError):
                if isinstance(value := from_json(text, allow_partial=partial), dict):
                    closed = json.dumps(value, ensure_ascii=False, allow_nan=False)
                    return text if partial == "off" else closed
        return json.dumps({"arguments": self.arguments}, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class InlineImage:
    """An image's data URL, and the index in its message's text at which it is inserted."""

    url: str
    at: Count = 0


@dataclass(frozen=True, slots=True)
class Picture:
    """An attached image. `url` becomes an `src` in the page, so it must be an image's data URL."""

    url: Annotated[str, Field(pattern=r"^data:image/(png|jpeg);base64,[A-Za-z0-9+/]+={0,2}$")]
    width: PositiveCount
    height: PositiveCount


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    pictures: tuple[InlineImage, ...] = ()
    calls: tuple[ToolCall, ...] = ()  # Only the assistant makes calls.
    call_id: str = ""  # A tool's message names the call that it answers.
    reasoning: str = ""  # This came before an assistant's content and calls.


@dataclass(frozen=True, slots=True)
class ApiCall:
    """How a program sent a request. No engine reads this, but the Requests page shows it."""

    route: str
    user_agent: str = ""
    ignored_fields: tuple[str, ...] = ()  # Each is a path in the body, such as "messages.0.id".
    image_ns: int = 0  # Decoding its pictures took this long, before any engine had the request.


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    conversation: str | None  # Without one, the cache matches by the prompt alone.
    messages: tuple[Message, ...]
    options: SamplingParams = SamplingParams()
    is_from_page: bool = False  # A chat page or the booth sent it, rather than a program.
    assistant_prefix: str = ""  # The reply continues from this text.
    raw: str | tuple[int, ...] | None = None  # This prompt replaces the messages and the template.
    t0_ns: int | None = None  # This is when the server received it, if before the engine did.
    may_persist: bool = False  # Its conversation is in the history, so its state may go to disk.
    cache_salt: str = ""  # Only requests with the same salt share cached prefixes.
    group: str | None = None  # Answers to one prompt share a group, and it is prefilled once.
    tools: tuple[Tool, ...] = ()
    may_call: bool = True  # If not, the tools are still in the prompt, so that it stays cached.
    must_call: tuple[str, ...] = ()  # The reply must be a call of one of these tools.
    parallel_calls: bool = True  # One round may make several calls, if the model can.
    template_kwargs: dict[str, Any] = field(default_factory=dict)  # The chat template reads these.
    # After a tool call, the model stays loaded until this id is submitted again or cancelled.
    has_rounds: bool = False
    # A client is the pages, or the programs, at one address. Clients and their users take turns.
    client: str = ""
    user: str = ""
    # The last round had this many tokens when it was cut inside calls. This one continues them.
    cut_call_tokens: Count = 0
    api_call: ApiCall | None = None

    @property
    def has_pictures(self) -> bool:
        return any(message.pictures for message in self.messages)

    def is_in(self, group: str | None) -> bool:
        return group is not None and group == self.group


@dataclass(frozen=True, slots=True)
class RoutedRequest(Request):
    """A request of the lab's, which names the route of the server that it is to be posted to."""

    route: str = field(kw_only=True)


def new_id() -> str:
    return secrets.token_hex(8)
