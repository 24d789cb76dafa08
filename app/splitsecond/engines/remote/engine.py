"""The engine whose model runs on a remote server. It polls the server for its model."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from splitsecond.changes import Changes
from splitsecond.engines.remote.connection import (
    Connection,
    NoSuchRouteError,
    RemoteBusyError,
    UnreachableError,
)
from splitsecond.engines.remote.discovery import ServedModel, discover
from splitsecond.engines.remote.messages import continues_reasoning_apart
from splitsecond.engines.remote.options import supported_options
from splitsecond.engines.remote.quirks import REPORTING_FIELDS, ServerQuirks
from splitsecond.engines.remote.remote_call import RemoteCall
from splitsecond.engines.remote.reply_reader import ReplyReader
from splitsecond.engines.remote.request_body import body_of
from splitsecond.errors import PlainError, RefusalError
from splitsecond.protocol.engine import EventStream, until_finished
from splitsecond.protocol.events import EngineEvent, Event, Fault, Finish, Finished, Forwarded
from splitsecond.protocol.model import Abilities, Software
from splitsecond.protocol.overflow import overflow_in
from splitsecond.protocol.quantities import Clock, Count
from splitsecond.protocol.request import Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Failed, Loading, Ready, Status
from splitsecond.protocol.tokens import Estimate, Passage, TokenizeRequest, Tokens
from splitsecond.settings import Remote

RETRY_INTERVAL_S = 2
POLL_INTERVAL_S = 10

Body = TypeVar("Body", bound=BaseModel)
Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class _Tokenized(BaseModel):
    tokens: Tokens


class _Detokenized(BaseModel):
    content: str


class _Templated(BaseModel):
    prompt: str


class _Counted(BaseModel):
    input_tokens: Count


class RemoteEngine:
    cache = None

    def __init__(self, remote: Remote, defaults: SamplingParams, clock: Clock) -> None:
        self._remote = remote
        self._defaults = defaults
        self._clock = clock
        self._connection = Connection(remote)
        self.status: Status = Loading(f"Asking {self._connection.server} for its model")
        self._status_changes = Changes()
        self._discovered: ServedModel | None = None
        self._quirks_by_model: dict[tuple[str, Software | None], ServerQuirks] = {}
        self._running: dict[str, asyncio.Task[Finish]] = {}

    def statuses(self) -> AsyncIterator[Status]:
        return self._status_changes.follow(lambda: self.status)

    def submit(self, request: Request) -> EventStream:
        # A separate task reads the response, so that a slow reader delays no timestamp.
        events: asyncio.Queue[EngineEvent] = asyncio.Queue()
        events.put_nowait(Forwarded(self._clock(), self._connection.server))
        task = asyncio.create_task(self._reply(request, events.put_nowait))
        self._running[request.id] = task
        task.add_done_callback(lambda _: events.put_nowait(self._final_event(task, request.id)))
        return EventStream(until_finished(events), partial(self.cancel, request.id))

    def cancel(self, request_id: str, finish: Finish = "cancelled") -> None:
        task = self._running.get(request_id)
        if task and not task.cancelling():
            task.cancel(finish)

    def end_reasoning(self, request_id: str) -> None:
        """Do nothing, because a remote server's reasoning is out of reach."""

    async def apply_template(self, request: Request) -> str:
        return (await self._ask_about(request, "/apply-template", _Templated)).prompt

    async def count_tokens(self, request: Request) -> int:
        route = "/v1/chat/completions/input_tokens"
        return (await self._ask_about(request, route, _Counted)).input_tokens

    async def estimate(self, passage: Passage) -> Estimate:
        raise PlainError("Its reading time is unknown, as the model is on another server.")

    async def tokenize(self, text: TokenizeRequest) -> Tokens:
        return (await self._ask("/tokenize", text, _Tokenized)).tokens

    async def detokenize(self, tokens: Sequence[int]) -> str:
        body = {"tokens": tokens}
        return (await self._ask("/detokenize", body, _Detokenized)).content

    def forget(self, conversation: str) -> None:
        """Do nothing, because the remote server's cache is out of reach."""

    async def run(self) -> None:
        """Poll until cancelled, as the model may change. Running replies keep the known model."""
        try:
            while True:
                with suppress(PlainError):
                    await (self._model() if self._running else self._discover())
                await asyncio.sleep(POLL_INTERVAL_S if self._discovered else RETRY_INTERVAL_S)
        finally:
            for request_id in self._running:
                self.cancel(request_id, "interrupted")
            await asyncio.gather(*self._running.values(), return_exceptions=True)
            await self._connection.close()

    async def _model(self) -> ServedModel:
        return self._discovered or await self._discover()

    async def _discover(self) -> ServedModel:
        try:
            served = await discover(self._connection, self._remote.model, self._discovered)
        except PlainError as error:
            self._mark_failed(error)
            raise
        self._discovered = served
        abilities = served.details.abilities or Abilities()
        self._set_status(Ready(served.model, self._defaults_of(served), abilities=abilities))
        return served

    def _defaults_of(self, served: ServedModel) -> SamplingParams:
        return self._defaults.over(served.details.defaults)

    def _quirks(self, served: ServedModel) -> ServerQuirks:
        software = served.model.software
        return self._quirks_by_model.setdefault((served.id, software), ServerQuirks(software))

    def _mark_failed(self, error: PlainError) -> None:
        self._discovered = None
        self._set_status(Failed(str(error)))

    async def _reply(self, request: Request, emit: Callable[[Event], None]) -> Finish:
        served = await self._model()
        quirks = self._quirks(served)
        options = supported_options(request, self._defaults_of(served), served)
        is_apart = continues_reasoning_apart(served, quirks)
        reader = ReplyReader(served.model, options, request, continues_apart=is_apart)
        call = RemoteCall(self._connection, reader, emit, self._clock, self._remote.timeout_s)
        path = "chat/completions" if request.raw is None else "completions"

        def current_body() -> dict[str, Any]:
            body = body_of(request, options, served, quirks)
            return quirks.adapted({**body, "stream": True, **REPORTING_FIELDS})

        try:
            return await _until_accepted(request, quirks, current_body, partial(call.run, path))
        except UnreachableError as error:
            self._mark_failed(error)
            raise
        finally:
            quirks.learn_form(reader.reasoning_form)
            for event in reader.final_events(self._clock()):
                emit(event)

    def _final_event(self, task: asyncio.Task[Finish], request_id: str) -> Finished:
        del self._running[request_id]
        now_ns = self._clock()
        try:
            return Finished(now_ns, task.result())
        except asyncio.CancelledError as cancelled:
            if cancelled.args == ("interrupted",):
                return Finished(now_ns, "interrupted", "The server was shut down.")
            return Finished(now_ns, "cancelled")
        except RefusalError as error:  # It is not logged, because it may quote the prompt.
            fault: Fault | None = "length" if overflow_in(str(error)) else None
            return Finished(now_ns, "error", str(error), refused=True, fault=fault)
        except PlainError as error:
            log.info("%s", error)  # The caller gets the error too, so this is no warning.
            wait_s = error.wait_s if isinstance(error, RemoteBusyError) else None
            return Finished(now_ns, "error", str(error), retry_after_s=wait_s)
        except Exception:  # Whatever went wrong, the request must end.
            log.exception("A remote reply failed.")
            return Finished(now_ns, "error", "The reply could not be read. See the log.")

    async def _ask_about(self, request: Request, route: str, shape: type[Body]) -> Body:
        served = await self._model()
        _require_route(served, route)
        quirks = self._quirks(served)
        options = supported_options(request, self._defaults_of(served), served)
        body = partial(body_of, request, options, served, quirks)
        return await _until_accepted(request, quirks, body, partial(self._ask, route, shape=shape))

    async def _ask(self, route: str, body: object, shape: type[Body]) -> Body:
        served = await self._model()
        _require_route(served, route)
        try:
            return shape.model_validate_json(await self._connection.ask(f"..{route}", body))
        except (ValidationError, NoSuchRouteError) as error:
            server = served.model.server
            raise RefusalError(f"{server} does not answer {route} as llama-server does.") from error

    def _set_status(self, status: Status) -> None:
        if status != self.status:
            self.status = status
            self._status_changes.announce()


async def _until_accepted(
    request: Request,
    quirks: ServerQuirks,
    current_body: Callable[[], dict[str, Any]],
    send: Callable[[dict[str, Any]], Awaitable[Answer]],
) -> Answer:
    """Send again while refusals change the body. There are only a few things that they teach."""
    while True:
        sent = current_body()
        try:
            return await send(sent)
        except RefusalError as error:
            quirks.learn_refusal(str(error), request)
            if current_body() == sent:
                raise


def _require_route(served: ServedModel, route: str) -> None:
    if served.model.software not in ("llama-server", "splitsecond"):
        raise RefusalError(f"{served.model.server} does not offer llama-server's {route}.")
