"""The ASGI response that runs one generation. A client cancels it by disconnecting.

A stream's headers wait until the engine has accepted the request, so a refusal gets its own status.
"""

import asyncio
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from splitsecond.changes import is_set_within
from splitsecond.models.model_task import ModelTask
from splitsecond.protocol import events
from splitsecond.protocol.engine import Engine, EventStream
from splitsecond.protocol.request import Request
from splitsecond.timeline.following import follow
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.generation import GenerationRequest, ResponseBuilder
from splitsecond.web.api.model_switching import until_loaded
from splitsecond.web.http import JSONResponse

NO_MODEL = "No model is running. Recordings do not answer the API."
STOPPED = "The request was stopped on the server."
KEEP_ALIVE_S = 15  # nginx closes a connection that is silent for 60 s.

_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


class GenerationResponse:
    def __init__(
        self,
        engine: Engine,
        requests: list[Request],
        builder: ResponseBuilder[Any],
        t0_ns: int,
        switch: ModelTask | None = None,
    ) -> None:
        """Submit the requests, one for each choice. `switch` loads the model that they are for."""
        self._engine = engine
        self._requests = requests
        self._builder = builder
        self._t0_ns = t0_ns
        self._switch = switch
        self._streams = []
        with ExitStack() as stack:
            for request in requests:
                stream = engine.submit(replace(request, t0_ns=t0_ns))
                self._streams.append(stack.enter_context(closing(stream)))
            self._close_streams = stack.pop_all().close
        self._error: ApiError | None = None
        self._is_streaming = False  # The stream's headers are sent, or are about to be.
        self._unsent = bytearray()
        self._changed = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Another task consumes the events, so that a slow client holds no place in the queue.
        consumer = asyncio.create_task(self._consume_all())
        listener = asyncio.create_task(self._abort_on_disconnect(receive))
        watcher = self._switch and asyncio.create_task(self._abort_on_failure(self._switch))
        consumer.add_done_callback(lambda _: self._changed.set())
        try:
            if self._builder.body.stream:
                await self._stream(consumer, send)
            await consumer
            if self._is_streaming:
                return
            if self._error:
                await self._error.response(scope, receive, send)
            else:
                await JSONResponse(self._builder.full_response())(scope, receive, send)
        finally:
            consumer.cancel()
            listener.cancel()
            if watcher:
                watcher.cancel()
            self._close_streams()

    async def _abort_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._abort(ApiError(503, "The client hung up."))

    async def _abort_on_failure(self, switch: ModelTask) -> None:
        try:
            await until_loaded(switch)
        except ApiError as error:
            self._abort(error)

    def _abort(self, error: ApiError) -> None:
        self._error = self._error or error
        # Each error cancels again, because a choice may have fallen back to a recording since.
        for request in self._requests:
            self._engine.cancel(request.id)

    async def _consume_all(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for index, stream in enumerate(self._streams):
                tasks.create_task(self._consume(index, stream))

    async def _consume(self, index: int, stream: EventStream) -> None:
        async for event in follow(stream, self._builder.timelines[index], self._t0_ns):
            if error := self._error_in(event):
                self._abort(error)
            if self._builder.body.stream and not self._error:
                begins = not self._is_streaming and _is_accepted(event)
                self._is_streaming |= begins
                self._unsent += self._builder.stream_events(index, event)
                # An event that sends nothing must not put off the keep-alive.
                if begins or (self._is_streaming and self._unsent):
                    self._changed.set()

    def _error_in(self, event: events.Event) -> ApiError | None:
        match event:
            case events.Replayed():
                return ApiError(503, NO_MODEL)
            case events.Finished(refused=True) | events.Finished(fault=str()):
                body: GenerationRequest = self._builder.body
                return body.refusal(event.error or "", event.fault)
            case events.Finished(retry_after_s=int(wait_s)):
                return ApiError(429, event.error or "", headers={"Retry-After": str(wait_s)})
            case events.Finished(finish="error"):
                is_remote = any(timeline.server for timeline in self._builder.timelines)
                return ApiError(502 if is_remote else 500, event.error or "")
            case events.Finished(finish="interrupted"):
                return ApiError(503, event.error or "The reply was interrupted.")
            case events.Finished(finish="cancelled"):
                # Some clients ignore the header, and retry any 5xx.
                return ApiError(400, STOPPED, code="stopped", headers={"x-should-retry": "false"})
        return None

    async def _stream(self, consumer: asyncio.Task[None], send: Send) -> None:
        """Send the chunks as server-sent events. Send nothing if the request fails at once."""
        while not (self._is_streaming or consumer.done()):
            if not await self._wait_for_change():
                self._is_streaming = True
        if not self._is_streaming:
            return
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        while not consumer.done():
            if self._unsent:
                await send(self._flush(b"", more=True))
            elif not await self._wait_for_change():
                await send(self._flush(self._builder.keep_alive(), more=True))
        consumer.result()  # An exception of ours must not look like the end of the stream.
        await send(self._flush(self._builder.stream_end(self._error), more=False))

    async def _wait_for_change(self) -> bool:
        """Wait for the next event. Return False if a keep-alive is due first."""
        self._changed.clear()
        return await is_set_within(self._changed, KEEP_ALIVE_S)

    def _flush(self, suffix: bytes, *, more: bool) -> Message:
        body = bytes(self._unsent) + suffix
        self._unsent.clear()
        return {"type": "http.response.body", "body": body, "more_body": more}


def _is_accepted(event: events.Event) -> bool:
    """Return False for a request that waits for the model to load, since its prompt may not fit."""
    has_place = isinstance(event, events.Queued) and event.place is not None
    return has_place or isinstance(event, events.Started | events.Finished)
