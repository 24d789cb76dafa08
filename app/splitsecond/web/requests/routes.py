"""The Requests page's routes, and its socket."""

import asyncio
from dataclasses import dataclass

from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from splitsecond.changes import is_set_within
from splitsecond.errors import PlainError
from splitsecond.web.api.anthropic.pdfs import forget_pdfs
from splitsecond.web.chat.actions import Inspect
from splitsecond.web.inspector.view import SECTIONS
from splitsecond.web.requests.view import RequestsView
from splitsecond.web.services import Services
from splitsecond.web.sockets import (
    action_of,
    fields_of,
    messages_of,
    refusal_of,
    run_until_closed,
    send_frame,
)

# Drawing takes CPU time that the model needs, so running figures change only this often.
TICK_S = 0.5
MIN_FRAME_S = 0.1

_INSPECT = TypeAdapter(Inspect)


@dataclass(frozen=True)
class RequestRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/requests", self.page),
            Route("/requests/clear", self.clear, methods=["POST"]),
            Route("/requests/{id:id}", self.page),
            Route("/requests/{id:id}/stop", self.stop, methods=["POST"]),
            WebSocketRoute("/parts/requests/socket", self.socket),
        ]

    async def page(self, request: Request) -> Response:
        services = self.services
        key = request.path_params.get("id")
        if key and key not in services.request_log.requests:
            raise HTTPException(404, "That request is no longer kept.")
        parts = self._view(key).parts(services.clock())
        values = {"parts": parts, "inspector_sections": ("request", *SECTIONS)}
        return HTMLResponse(services.templates.render("requests/page", **values))

    async def stop(self, request: Request) -> Response:
        entry = self.services.request_log.requests.get(request.path_params["id"])
        if entry and entry.open_request:  # Once it has ended, a later round may have its id.
            self.services.engine.cancel(entry.id)
        return Response(status_code=204)

    async def clear(self, request: Request) -> Response:
        self.services.request_log.clear()
        forget_pdfs()
        return Response(status_code=204)

    async def socket(self, websocket: WebSocket) -> None:
        view = self._view(websocket.query_params.get("details"))
        await websocket.accept()
        with self.services.request_log.changes.watch() as changed:
            await run_until_closed(
                self._draw(websocket, view, changed), self._listen(websocket, view, changed)
            )

    def _view(self, inspected: str | None) -> RequestsView:
        view = RequestsView(self.services.request_log, self.services.templates)
        view.inspect(inspected)
        return view

    async def _draw(self, websocket: WebSocket, view: RequestsView, changed: asyncio.Event) -> None:
        services = self.services
        await send_frame(websocket, content=view.snapshot(services.clock()))
        while True:
            await is_set_within(changed, TICK_S if services.monitor.open_requests else None)
            changed.clear()
            await send_frame(websocket, content=view.frame(services.clock()))
            await asyncio.sleep(MIN_FRAME_S)

    async def _listen(
        self, websocket: WebSocket, view: RequestsView, changed: asyncio.Event
    ) -> None:
        async for data in messages_of(websocket):
            try:
                action = action_of(fields_of(data), _INSPECT)
                view.inspect(action.reply, action.token)
            except PlainError as error:
                await send_frame(websocket, **refusal_of(error))
            changed.set()
