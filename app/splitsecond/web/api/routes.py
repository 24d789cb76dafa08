"""The routes for programs: OpenAI's, llama-server's tokenizer, and Prometheus's."""

from dataclasses import dataclass, replace

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp

from splitsecond.limits import MAX_PROMPT_CHARACTERS, QueueFullError, require_short
from splitsecond.protocol.events import Spent
from splitsecond.protocol.request import new_id
from splitsecond.protocol.status import Failed, Loading, Ready, Replaying
from splitsecond.protocol.tokens import TokenizeRequest
from splitsecond.timeline.following import follow
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.access.accounts import cache_salt_of
from splitsecond.web.api.completion_request import (
    ChatCompletionRequest,
    CompletionRequest,
    DetokenizeBody,
    TokenizeBody,
)
from splitsecond.web.api.completion_response import NO_MODEL, CompletionResponse
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import read, reading
from splitsecond.web.api.response_builder import ChatChoice, Document, RawChoice, ResponseBuilder
from splitsecond.web.http import JSONResponse, client_address
from splitsecond.web.services import Services

MAX_CHARACTERS_WITH_PIECES = 100_000  # spelling a token out costs ten times what finding it does

_RETRY = {"Retry-After": "1"}


@dataclass(frozen=True)
class ApiRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/v1/chat/completions", self.chat, methods=["POST"]),
            Route("/v1/completions", self.complete, methods=["POST"]),
            Route("/v1/models", self.models),
            Route("/v1/models/{name:path}", self.model),
            Route("/tokenize", self.tokenize, methods=["POST"]),
            Route("/detokenize", self.detokenize, methods=["POST"]),
            Route("/metrics", self.metrics),
        ]

    async def chat(self, request: Request) -> ASGIApp:
        return await self._answer(request, ChatCompletionRequest, "chatcmpl")

    async def complete(self, request: Request) -> ASGIApp:
        return await self._answer(request, CompletionRequest, "cmpl")

    async def models(self, request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [self._entry(self._ready())]})

    async def model(self, request: Request) -> Response:
        if (name := (ready := self._ready()).model.name) != request.path_params["name"]:
            raise ApiError(404, f"The only model here is {name}.", param="model")
        return JSONResponse(self._entry(ready))

    async def tokenize(self, request: Request) -> Response:
        text = TokenizeRequest(**(await read(request, TokenizeBody)).model_dump(exclude={"model"}))
        most = MAX_CHARACTERS_WITH_PIECES if text.with_pieces else MAX_PROMPT_CHARACTERS
        require_short(len(text.content), most, "content")
        return JSONResponse({"tokens": await self.services.engine.tokenize(text)})

    async def detokenize(self, request: Request) -> Response:
        tokens = (await read(request, DetokenizeBody)).tokens
        return JSONResponse({"content": await self.services.engine.detokenize(tokens)})

    async def metrics(self, request: Request) -> Response:
        return Response(self.services.monitor.exposition(), media_type=CONTENT_TYPE_LATEST)

    async def _answer(
        self,
        http: Request,
        kind: type[ChatCompletionRequest] | type[CompletionRequest],
        prefix: str,
    ) -> ASGIApp:
        services, engine = self.services, self.services.engine
        t0_ns = services.clock()
        completion_id = f"{prefix}-{new_id()}"
        async with reading(http, kind) as asking:  # a body keeps its slot while its pictures wait
            read_ns = services.clock()
            asked = await asking.request(completion_id)
        client = f"program {client_address(http)}"
        asked = replace(asked, client=client, user=asking.user, cache_salt=cache_salt_of(http))
        requests = asking.fanned_out(asked)
        now_ns = services.clock()
        decoding = (
            [Spent(now_ns - t0_ns, "image", now_ns - read_ns)] if requests[0].has_pictures else []
        )
        if isinstance(engine.status, Replaying):
            raise ApiError(503, NO_MODEL)
        limit = services.capacity.max_requests
        if asking.n > limit:
            raise ApiError(400, f"n is more than the queue's {limit} requests.", param="n")
        try:
            services.capacity.require_room(requests)
        except QueueFullError as error:
            raise ApiError(429, str(error), headers=_RETRY) from error
        timelines = [Timeline(decoding) for _ in requests]
        choices = [follow(engine, *pair, t0_ns) for pair in zip(requests, timelines, strict=True)]

        def cancel() -> None:
            for request in requests:
                engine.cancel(request.id)

        kind_of_choice = RawChoice if isinstance(asking, CompletionRequest) else ChatChoice
        written = [kind_of_choice(timeline, requests[0]) for timeline in timelines]
        return CompletionResponse(
            choices, ResponseBuilder(completion_id, self._now_s, asking, written), cancel
        )

    @property
    def _now_s(self) -> int:
        return int(self.services.chats.calendar().timestamp())

    def _ready(self) -> Ready:
        match self.services.engine.status:
            case Ready() as ready:
                return ready
            case Loading(activity):
                raise ApiError(503, f"The model is not ready yet: {activity}.", headers=_RETRY)
            case Failed(error):
                raise ApiError(503, error)
        raise ApiError(503, NO_MODEL)

    def _entry(self, ready: Ready) -> Document:
        model = ready.model
        return {
            "id": model.name,
            "object": "model",
            "created": self._now_s,
            "owned_by": "splitsecond",
            "meta": {"n_ctx": model.context, "ftype": model.quant},
        }
