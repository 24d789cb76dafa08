"""The routes for programs: OpenAI's, Anthropic's, llama-server's for tokens, and Prometheus's."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp

from splitsecond.limits import MAX_PROMPT_CHARACTERS, QueueFullError, require_short
from splitsecond.protocol.events import Branched, Event, Spent
from splitsecond.protocol.request import ApiCall, new_id
from splitsecond.protocol.request import Request as EngineRequest
from splitsecond.protocol.status import Replaying
from splitsecond.protocol.tokens import TokenizeRequest
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.access.accounts import cache_salt_of
from splitsecond.web.api.anthropic.builder import MessagesBuilder
from splitsecond.web.api.anthropic.request import CountTokensRequest, MessagesRequest
from splitsecond.web.api.completions.builder import CompletionBuilder
from splitsecond.web.api.completions.request import ChatCompletionRequest, CompletionRequest
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import hold_body, parse_body
from splitsecond.web.api.generation import GenerationRequest, ResponseBuilder
from splitsecond.web.api.generation_response import NO_MODEL, GenerationResponse
from splitsecond.web.api.model_list import ModelListRoutes
from splitsecond.web.api.model_switching import switch_for, until_loaded
from splitsecond.web.api.responses.builder import ResponsesBuilder
from splitsecond.web.api.responses.request import ResponsesRequest
from splitsecond.web.api.system_messages import (
    BILLING_HEADER,
    with_systems_in_results,
    without_billing_header,
)
from splitsecond.web.api.token_bodies import DetokenizeBody, TokenizeBody
from splitsecond.web.http import JSONResponse, client_address
from splitsecond.web.services import Services

MAX_CHARACTERS_WITH_PIECES = 100_000  # Pieces cost ten times as much as the tokens alone.

_RETRY = {"Retry-After": "1"}


class _Endpoint(NamedTuple):
    path: str
    body_type: type[GenerationRequest]
    builder_type: type[ResponseBuilder[Any]]
    id_prefix: str


_ENDPOINTS = (
    _Endpoint("/v1/chat/completions", ChatCompletionRequest, CompletionBuilder, "chatcmpl-"),
    _Endpoint("/v1/completions", CompletionRequest, CompletionBuilder, "cmpl-"),
    _Endpoint("/v1/messages", MessagesRequest, MessagesBuilder, "msg_"),
    _Endpoint("/v1/responses", ResponsesRequest, ResponsesBuilder, "resp_"),
)
_COUNTED_BODIES: dict[str, type[GenerationRequest]] = {
    "/v1/messages/count_tokens": CountTokensRequest,
    "/v1/chat/completions/input_tokens": ChatCompletionRequest,  # This is llama-server's.
}


@dataclass(frozen=True)
class ApiRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            *(Route(e.path, partial(self._generate, e), methods=["POST"]) for e in _ENDPOINTS),
            *ModelListRoutes(self.services).table(),
            *(Route(path, self.count_tokens, methods=["POST"]) for path in _COUNTED_BODIES),
            Route("/v1/embeddings", self.embeddings, methods=["POST"]),
            Route("/apply-template", self.apply_template, methods=["POST"]),
            Route("/tokenize", self.tokenize, methods=["POST"]),
            Route("/detokenize", self.detokenize, methods=["POST"]),
            Route("/metrics", self.metrics),
        ]

    async def embeddings(self, request: Request) -> Response:
        reason = "This server does not offer embeddings. It runs only models that write text."
        raise ApiError(404, reason, code="not_supported")  # Clients would retry a 501.

    async def count_tokens(self, http: Request) -> Response:
        request = await self._prompt_query(http, _COUNTED_BODIES[http.scope["route"].path])
        return JSONResponse({"input_tokens": await self.services.engine.count_tokens(request)})

    async def apply_template(self, http: Request) -> Response:
        request = await self._prompt_query(http, ChatCompletionRequest)
        return JSONResponse({"prompt": await self.services.engine.apply_template(request)})

    async def tokenize(self, request: Request) -> Response:
        body = await parse_body(request, TokenizeBody)
        limit = MAX_CHARACTERS_WITH_PIECES if body.with_pieces else MAX_PROMPT_CHARACTERS
        require_short(len(body.content), limit, "content")
        query = TokenizeRequest(
            body.content, body.add_special, body.parse_special, body.with_pieces
        )
        await self._load_named(request, body.model)
        return JSONResponse({"tokens": await self.services.engine.tokenize(query)})

    async def detokenize(self, request: Request) -> Response:
        body = await parse_body(request, DetokenizeBody)
        await self._load_named(request, body.model)
        return JSONResponse({"content": await self.services.engine.detokenize(body.tokens)})

    async def metrics(self, request: Request) -> Response:
        return Response(self.services.monitor.exposition(), media_type=CONTENT_TYPE_LATEST)

    async def _generate(self, endpoint: _Endpoint, http: Request) -> ASGIApp:
        services = self.services
        t0_ns = services.clock()
        # The body keeps its slot while its pictures wait to be decoded.
        async with hold_body(http, endpoint.body_type) as body:
            parsed_ns = services.clock()
            request = await body.to_request(endpoint.id_prefix + new_id())
        now_ns = services.clock()
        count = body.choice_count
        if count > (limit := services.capacity.max_requests):
            raise ApiError(400, f"n is more than the queue's {limit} requests.", param="n")
        image_ns = now_ns - parsed_ns if request.has_pictures else 0
        events: list[Event] = []
        if request.assistant_prefix:  # It decides whether the first tokens count as reasoning.
            events.append(Branched(0, request.assistant_prefix))
        if request.has_pictures:
            events.append(Spent(now_ns - t0_ns, "image", image_ns))
        request = _from_caller(request, http, body, image_ns)
        requests = [request] if count == 1 else [_child(request, n) for n in range(count)]
        switch = await switch_for(services, http, body.model)
        self._admit(requests)
        timelines = [Timeline(events) for _ in requests]
        created = int(services.chats.calendar().timestamp())
        builder = endpoint.builder_type(body, request, timelines, created)
        return GenerationResponse(services.engine, requests, builder, t0_ns, switch)

    def _admit(self, requests: list[EngineRequest]) -> None:
        if isinstance(self.services.engine.status, Replaying):
            raise ApiError(503, NO_MODEL)
        try:
            self.services.capacity.require_room(requests)
        except QueueFullError as error:
            raise ApiError(429, str(error), headers=_RETRY) from error

    async def _prompt_query(self, http: Request, kind: type[GenerationRequest]) -> EngineRequest:
        async with hold_body(http, kind) as body:
            request = await body.to_request(new_id())
        await self._load_named(http, body.model)
        return _from_caller(request, http, body)

    async def _load_named(self, http: Request, name: str | None) -> None:
        """Wait for the model that a query names, since each has its own template and tokens."""
        while switch := await switch_for(self.services, http, name):
            await until_loaded(switch)


def _from_caller(
    request: EngineRequest, http: Request, body: GenerationRequest, image_ns: int = 0
) -> EngineRequest:
    """Make the changes that every protocol's request gets, and record who sent it."""
    messages = without_billing_header(request.messages)
    dropped = (BILLING_HEADER,) if messages != request.messages else ()
    agent = http.headers.get("user-agent", "")
    return replace(
        request,
        messages=with_systems_in_results(messages),
        client=f"program {client_address(http)}",
        cache_salt=cache_salt_of(http),
        api_call=ApiCall(http.url.path, agent, (*dropped, *body.ignored_fields), image_ns),
    )


def _child(parent: EngineRequest, index: int) -> EngineRequest:
    """Return the request for one of `n` choices. They share a group, which is prefilled once."""
    options = parent.options.for_answer(index)
    return replace(parent, id=f"{parent.id}-{index}", options=options, group=parent.id)
