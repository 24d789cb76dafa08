"""One completion on its way to a client, who cancels it by hanging up.

A stream's headers wait until the engine has taken the request, so a refusal still gets its status.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

import orjson
from starlette.types import Receive, Scope, Send

from splitsecond.changes import is_set_within
from splitsecond.protocol.events import (
    Emission,
    Event,
    Finished,
    Prefilled,
    Queued,
    Replayed,
    Started,
)
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.response_builder import Document, ResponseBuilder
from splitsecond.web.http import JSONResponse

NO_MODEL = "No model is running. Recordings do not answer the API."
KEEP_ALIVE_S = 15  # nginx gives up on a silence of 60

_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]


class CompletionResponse:
    def __init__(
        self,
        choices: Sequence[AsyncIterator[Event]],
        documents: ResponseBuilder,
        cancel: Callable[[], None],
    ) -> None:
        """`cancel` ends every choice."""
        self._choices = choices
        self._documents = documents
        self._cancel = cancel
        self._failure: ApiError | None = None
        self._is_streaming = False  # its headers are sent, or about to be
        self._unsent: list[bytes] = []
        self._has_news = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The events are followed apart from the sending, so a slow client holds no place in line.
        following = asyncio.create_task(self._follow())
        listening = asyncio.create_task(self._cancel_on_hang_up(receive))
        following.add_done_callback(lambda _: self._has_news.set())
        try:
            if self._documents.asking.stream:
                await self._stream(following, send)
            await following
            if not self._is_streaming:
                response = (
                    self._failure.response
                    if self._failure
                    else JSONResponse(self._documents.whole())
                )
                await response(scope, receive, send)
        finally:
            following.cancel()
            listening.cancel()

    async def _cancel_on_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._fail(ApiError(503, "The client hung up."))

    def _fail(self, failure: ApiError) -> None:
        if not self._failure:
            self._failure = failure
            self._cancel()

    async def _follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for index in range(len(self._choices)):
                tasks.create_task(self._follow_choice(index))

    async def _follow_choice(self, index: int) -> None:
        async for event in self._choices[index]:
            if failure := self._failure_in(event):
                self._fail(failure)
            if self._documents.asking.stream:
                self._is_streaming |= not self._failure and _is_taken_up(event)
                chunks = self._chunks(index, event)
                self._unsent += (b"data: %s\n\n" % orjson.dumps(chunk) for chunk in chunks)
                self._has_news.set()

    def _failure_in(self, event: Event) -> ApiError | None:
        match event:
            case Replayed():
                return ApiError(503, NO_MODEL)
            case Finished(refused=True) | Finished(fault=str()):
                return self._documents.asking.refusal(event.error or "", event.fault)
            case Finished(retry_after_s=int(wait_s)):
                return ApiError(429, event.error or "", headers={"Retry-After": str(wait_s)})
            case Finished(finish="error"):
                is_remote = any(timeline.server for timeline in self._documents.timelines)
                return ApiError(502 if is_remote else 500, event.error or "")
            case Finished(finish="interrupted" | "cancelled"):
                return ApiError(503, event.error or "The reply was stopped.")
        return None

    def _chunks(self, index: int, event: Event) -> Iterator[Document]:
        documents = self._documents
        match event:
            case _ if self._failure:
                return
            case Emission():
                yield documents.output(index, event)
            case Started(prompt_tokens=int()) | Prefilled() if index == 0:
                if documents.asking.return_progress:
                    yield documents.progress()
            case Finished():
                yield from documents.ending(index)

    async def _stream(self, following: asyncio.Task[None], send: Send) -> None:
        """Sends nothing for a request that fails at once."""
        while not (self._is_streaming or following.done()):
            if not await self._news_in_time():
                self._is_streaming = True
        if not self._is_streaming:
            return
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        while not following.done():
            if self._unsent:
                await send(self._body(b"", more=True))
            elif not await self._news_in_time():
                await send(self._body(b": waiting\n\n", more=True))
        following.result()  # a failure of ours must not look like an ending
        last = orjson.dumps(self._failure.body) if self._failure else b"[DONE]"
        await send(self._body(b"data: %s\n\n" % last, more=False))

    async def _news_in_time(self) -> bool:
        self._has_news.clear()
        return await is_set_within(self._has_news, KEEP_ALIVE_S)

    def _body(self, end: bytes, *, more: bool) -> dict[str, object]:
        unsent, self._unsent = self._unsent, []
        return {"type": "http.response.body", "body": b"".join([*unsent, end]), "more_body": more}


def _is_taken_up(event: Event) -> bool:
    """While the model loads, nobody yet knows whether the prompt fits."""
    has_place = isinstance(event, Queued) and event.place is not None
    return has_place or isinstance(event, Started | Finished)
