"""The chat's page, its socket, and the health check."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from splitsecond.attachments.reading import MAX_FILE_BYTES
from splitsecond.attachments.text import CODE_PAGES
from splitsecond.chat.conversation import Conversation
from splitsecond.protocol.request import new_id
from splitsecond.protocol.status import Ready, Replaying
from splitsecond.web.access.sign_in import is_signed_in
from splitsecond.web.chat.conversation_view import ConversationView
from splitsecond.web.chat.sidebar_view import SidebarView
from splitsecond.web.chat.socket import ChatSocket
from splitsecond.web.http import JSONResponse, named_conversation
from splitsecond.web.inspector.view import SECTIONS
from splitsecond.web.services import Services
from splitsecond.web.sockets import send_frame


@dataclass(frozen=True)
class ChatRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/", self.new_chat),
            Route("/c/{id:id}", self.chat),
            WebSocketRoute("/c/{id:id}/socket", self.socket),
            Route("/health", self.health),
        ]

    async def new_chat(self, request: Request) -> Response:
        return self._page(request, self.services.chats.visit(new_id()))

    async def chat(self, request: Request) -> Response:
        return self._page(request, named_conversation(request, self.services.chats))

    async def socket(self, websocket: WebSocket) -> None:
        chats = self.services.chats
        conversation_id = websocket.path_params["id"]
        open_chat = chats.find if "stored" in websocket.query_params else chats.visit
        if conversation := open_chat(conversation_id):
            await ChatSocket(websocket, conversation, self.services).serve()
        else:
            await websocket.accept()
            await send_frame(websocket, deleted=conversation_id)
            await websocket.close()

    async def health(self, request: Request) -> Response:
        status = self.services.engine.status
        can_answer = isinstance(status, Ready | Replaying)
        return JSONResponse({"status": status.kind}, 200 if can_answer else 503)

    def _page(self, request: Request, conversation: Conversation) -> Response:
        services = self.services
        view = ConversationView(conversation, services.templates, services.engine)
        parts = view.parts(services.clock()) | SidebarView(services, conversation.id).parts()
        html = services.templates.render(
            "chat/page",
            conversation=conversation,
            parts=parts,
            status=services.engine.status,
            has_cache=services.engine.cache is not None,
            reads_ahead=services.read_ahead_cache is not None,
            is_signed_in=is_signed_in(request),
            library=services.library,
            inspector_sections=SECTIONS,
            max_file_bytes=MAX_FILE_BYTES,
            code_pages=CODE_PAGES,
            **services.model_values,
        )
        return HTMLResponse(html)
