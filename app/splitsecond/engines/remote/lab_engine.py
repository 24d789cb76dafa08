"""The lab's remote engine, which also speaks the Messages and Responses APIs.

It covers what the `agent` experiment sends and measures: text, tools, first output and usage.
"""

from collections.abc import Callable, Iterator
from typing import Any

import httpx2
import orjson
from pydantic import BaseModel, ValidationError

from splitsecond.engines.remote.chunks import PromptDetails, TokenCount
from splitsecond.engines.remote.connection import error_message
from splitsecond.engines.remote.engine import RemoteEngine
from splitsecond.engines.remote.remote_call import FIRST_TEXT_TIMEOUT_FACTOR
from splitsecond.errors import PlainError
from splitsecond.protocol.events import Emission, Event, Finish, Reported, Started
from splitsecond.protocol.request import Message, Request, RoutedRequest
from splitsecond.suspension import SuspensionMarker, running_clock, running_timeout

Json = dict[str, Any]


def _messages_body(request: Request) -> Json:
    system = [turn for turn in request.messages if turn.role == "system"]
    return {
        "system": [{"type": "text", "text": turn.content} for turn in system],
        "messages": [_message(turn) for turn in request.messages if turn.role != "system"],
        "tools": [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ],
        "max_tokens": request.options.max_tokens,
    }


def _message(turn: Message) -> Json:
    if turn.role == "tool":
        result = {"type": "tool_result", "tool_use_id": turn.call_id, "content": turn.content}
        return {"role": "user", "content": [result]}
    uses = [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": orjson.loads(c.arguments)}
        for c in turn.calls
    ]
    return {"role": turn.role, "content": uses or turn.content}


def _responses_body(request: Request) -> Json:
    system = [turn for turn in request.messages if turn.role == "system"]
    turns = [turn for turn in request.messages if turn.role != "system"]
    return {
        "instructions": "\n".join(turn.content for turn in system),
        "input": [item for turn in turns for item in _items(turn)],
        "tools": [{"type": "function", **t.definition, "strict": False} for t in request.tools],
        "max_output_tokens": request.options.max_tokens,
        "store": False,
    }


def _items(turn: Message) -> Iterator[Json]:
    if turn.role == "tool":
        yield {"type": "function_call_output", "call_id": turn.call_id, "output": turn.content}
    elif turn.content:
        yield {"type": "message", "role": turn.role, "content": turn.content}
    for c in turn.calls:
        yield {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}


_BODIES = {"/v1/messages": _messages_body, "/v1/responses": _responses_body}


class _Usage(BaseModel):
    input_tokens: TokenCount | None = None
    output_tokens: TokenCount | None = None
    # The Messages API leaves these two out of `input_tokens`.
    cache_read_input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None
    input_tokens_details: PromptDetails | None = None  # The Responses API counts these in.

    def reported(self, at_ns: int) -> Reported:
        if self.input_tokens is None:
            return Reported(at_ns, self.output_tokens)
        reused = self.cache_read_input_tokens
        prompt = self.input_tokens + (reused or 0) + (self.cache_creation_input_tokens or 0)
        if self.input_tokens_details:
            reused = self.input_tokens_details.cached_tokens
        is_possible = prompt and (reused or 0) <= prompt
        return Reported(at_ns, self.output_tokens, prompt or None, reused if is_possible else None)


class _Reply(BaseModel):
    usage: _Usage | None = None


class _BlockDelta(BaseModel):
    text: str = ""
    thinking: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _StreamEvent(_Reply):
    """An event of either API. No field has a different meaning in the other."""

    type: str = ""
    delta: str | _BlockDelta = ""
    message: _Reply | str | None = None  # An error's is text.
    response: _Reply | None = None
    error: object = None

    @property
    def text(self) -> str:
        delta = self.delta
        return delta if isinstance(delta, str) else delta.text + delta.thinking + delta.partial_json

    @property
    def counts(self) -> Json:
        reply = self.message if isinstance(self.message, _Reply) else self.response or self
        return {name: count for name, count in reply.usage or () if count is not None}

    @property
    def finish(self) -> Finish | None:
        if isinstance(self.delta, _BlockDelta) and self.delta.stop_reason:
            return "length" if self.delta.stop_reason == "max_tokens" else "stop"
        if self.type == "response.incomplete":
            return "length"
        return "stop" if self.type == "response.completed" else None


class LabEngine(RemoteEngine):
    """A remote engine that posts a `RoutedRequest` to its route."""

    async def _reply(self, request: Request, emit: Callable[[Event], None]) -> Finish:
        route = request.route if isinstance(request, RoutedRequest) else ""
        if route not in _BODIES:
            return await super()._reply(request, emit)
        served = await self._model()
        body = {"model": served.id, "stream": True, "temperature": request.options.temperature}
        body |= _BODIES[route](request)
        emit(Started(self._clock(), None, None, served.model, request.options))
        marker = SuspensionMarker(running_clock(), self._clock())
        timeout_s = FIRST_TEXT_TIMEOUT_FACTOR * self._remote.timeout_s
        usage = _Usage()
        finish = None
        try:
            async with (
                running_timeout(timeout_s) as restart_timeout,
                self._connection.stream(route.removeprefix("/v1/"), body) as response,
            ):
                async for message in httpx2.EventSource(response):
                    at_ns = self._clock()
                    restart_timeout(timeout_s)
                    event = self._parsed(message.data)
                    if event.text:
                        emit(marker.marked(Emission(at_ns, event.text, None)))
                    usage = usage.model_copy(update=event.counts)
                    finish = event.finish or finish
        except TimeoutError as error:
            raise self._failure(f"stalled: nothing came for {timeout_s:g} s.") from error
        if not finish:
            raise self._failure("closed the stream before the reply's end.")
        emit(usage.reported(self._clock()))
        return finish

    def _parsed(self, data: str) -> _StreamEvent:
        if data.strip() in ("", "[DONE]"):
            return _StreamEvent()
        try:
            event = _StreamEvent.model_validate_json(data)
        except ValidationError as error:
            raise self._failure(f"sent something that is no part of a reply: {data}") from error
        if event.type == "response.failed":
            data = orjson.dumps(orjson.loads(data).get("response")).decode()
        if event.error or event.type == "response.failed" or isinstance(event.message, str):
            raise self._failure(f"failed: {error_message(data)}")
        return event

    def _failure(self, what: str) -> PlainError:
        return PlainError(f"{self._connection.server} {self._connection.quoted(what)}")
