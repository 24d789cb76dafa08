"""A replay's page, and the socket that plays it."""

import math
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from splitsecond.chat.playback import Playback
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.web.inspector.view import SECTIONS
from splitsecond.web.markdown.routes import with_all_highlighted
from splitsecond.web.replay.catalogue import choices, recordings_at
from splitsecond.web.replay.query import ReplayQuery, in_ns, query_of
from splitsecond.web.replay.socket import ReplaySocket
from splitsecond.web.replay.views import earlier_messages, view_of
from splitsecond.web.services import Services
from splitsecond.web.sockets import send_frame


@dataclass(frozen=True)
class ReplayRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [Route("/replay", self.page), WebSocketRoute("/replay/socket", self.socket)]

    async def page(self, request: Request) -> Response:
        address, templates = query_of(request.query_params), self.services.templates
        playbacks, config = self._playbacks(address), self.services.booth_config
        is_booth, is_frozen = address.view == "booth", address.at is not None
        html = templates.render(
            "replay/booth" if is_booth else "replay/chat",
            parts=view_of(playbacks, address.view, templates).parts(in_ns(address.at or 0)),
            lanes=[(playback, earlier_messages(playback)) for playback in playbacks],
            address=address,
            query=address.model_dump(exclude_defaults=True),
            is_frozen=is_frozen,
            choices={} if is_frozen else choices(address, self.services),
            length_ms=math.ceil(_length_ns(playbacks) / NS_PER_MS),
            scheme=address.theme or (config.scheme if is_booth else None),
            config=config,
            inspector_sections=SECTIONS,
        )
        return HTMLResponse(await with_all_highlighted(html) if is_frozen else html)

    async def socket(self, websocket: WebSocket) -> None:
        try:
            playbacks = self._playbacks(address := query_of(websocket.query_params))
        except (PlainError, HTTPException):  # its chat was deleted, say: the page has the reason
            await websocket.accept()
            await send_frame(websocket, is_gone=True)
            return await websocket.close()
        view = view_of(playbacks, address.view, self.services.templates)
        return await ReplaySocket(
            websocket, view, _length_ns(playbacks), self.services.clock
        ).serve()

    def _playbacks(self, address: ReplayQuery) -> list[Playback]:
        return [Playback(recording) for recording in recordings_at(address, self.services)]


def _length_ns(playbacks: list[Playback]) -> int:
    return max(playback.recording.length_ns for playback in playbacks)
