"""What each protocol supplies: a body that becomes a `Request`, and a builder of its response."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import orjson

from splitsecond.protocol.events import Event, Fault
from splitsecond.protocol.request import Request
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import OpenModel

JsonObject = dict[str, Any]


class GenerationRequest(OpenModel):
    model: str | None = None
    stream: bool = False

    @property
    def choice_count(self) -> int:
        return 1

    @abstractmethod
    async def to_request(self, request_id: str) -> Request: ...

    @abstractmethod
    def refusal(self, reason: str, fault: Fault | None) -> ApiError:
        """Turn the engine's refusal into an error that this protocol's clients understand."""


Body = TypeVar("Body", bound=GenerationRequest)


class ResponseBuilder(ABC, Generic[Body]):
    """Builds a response from its timelines, of which each choice has one."""

    def __init__(
        self, body: Body, request: Request, timelines: list[Timeline], created: int
    ) -> None:
        self.body = body
        self.request = request
        self.timelines = timelines
        self.created = created

    @abstractmethod
    def full_response(self) -> JsonObject: ...

    @abstractmethod
    def stream_events(self, index: int, event: Event) -> bytes:
        """Return what to stream for an event that was just added to a choice's timeline."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """Return what to send on a silent stream. It may come before any other event."""

    @abstractmethod
    def stream_end(self, error: ApiError | None) -> bytes: ...

    @property
    def model_name(self) -> str | None:
        model = next(filter(None, (timeline.model for timeline in self.timelines)), None)
        return model.name if model else self.body.model


def server_sent_event(data: JsonObject, name: str = "") -> bytes:
    heading = f"event: {name}\n" if name else ""
    return b"%sdata: %s\n\n" % (heading.encode(), orjson.dumps(data))
