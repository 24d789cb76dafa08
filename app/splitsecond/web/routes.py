"""The chat's addresses."""

from dataclasses import dataclass

import orjson
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from splitsecond.chat.chats import new_id
from splitsecond.chat.conversation import Conversation
from splitsecond.chat.trace import trace_of
from splitsecond.protocol import Ready
from splitsecond.web.conversation_view import ConversationView
from splitsecond.web.services import Services
from splitsecond.web.socket import ChatSocket


class JSONResponse(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return orjson.dumps(content)


@dataclass(frozen=True)
class ChatRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/", self.new_chat),
            Route("/c/{id}", self.chat),
            WebSocketRoute("/c/{id}/socket", self.socket),
            Route("/replies/{id}.json", self.trace),
            Route("/health", self.health),
        ]

    async def new_chat(self, request: Request) -> Response:
        return self._page(Conversation(new_id()))

    async def chat(self, request: Request) -> Response:
        if conversation := self.services.chats.conversation(request.path_params["id"]):
            return self._page(conversation)
        return HTMLResponse(self.services.templates.render("missing"), 404)

    async def socket(self, websocket: WebSocket) -> None:
        with (
            self.services.chats.visit(websocket.path_params["id"]) as conversation,
            conversation.changes.watch() as changed,
        ):
            await ChatSocket(websocket, conversation, changed, self.services).serve()

    async def trace(self, request: Request) -> Response:
        if turn := self.services.chats.turn(request.path_params["id"]):
            return JSONResponse(trace_of(turn, self.services.hardware))
        return JSONResponse({"error": "There is no such reply."}, 404)

    async def health(self, request: Request) -> Response:
        status = self.services.engine.status
        return JSONResponse({"status": status.kind}, 200 if isinstance(status, Ready) else 503)

    def _page(self, conversation: Conversation) -> Response:
        services = self.services
        view = ConversationView(conversation, services.chats, services.templates)
        return HTMLResponse(
            services.templates.render(
                "chat",
                conversation=conversation,
                parts=view.parts(services.clock()),
                status=services.engine.status,
            )
        )
