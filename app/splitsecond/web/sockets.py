"""Reading and writing a WebSocket, the same way for every page."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress

import orjson
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketDisconnected

MAX_SOCKETS = 1000
TRY_LATER = 1013


class SocketLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
        elif self._open >= MAX_SOCKETS:
            reason = f"This server has {MAX_SOCKETS:,} pages open, which is its limit."
            await turn_away(WebSocket(scope, receive, send), reason)
        else:
            self._open += 1
            try:
                await self._app(scope, receive, send)
            finally:
                self._open -= 1


async def turn_away(websocket: WebSocket, reason: str) -> None:
    """It is accepted first, since a page cannot read why a handshake failed."""
    with suppress(WebSocketDisconnect):
        await websocket.accept()
        await send_frame(websocket, refused=reason)
        await websocket.close(TRY_LATER)


async def run_until_closed(*jobs: Coroutine[None, None, None]) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            for job in jobs:
                tasks.create_task(job)
    except* (WebSocketDisconnect, WebSocketDisconnected):
        pass


async def messages_of(websocket: WebSocket) -> AsyncIterator[str | bytes]:
    """It ends by raising, which ends the socket's other tasks too."""
    while (message := await websocket.receive())["type"] == "websocket.receive":
        yield message.get("text") or message.get("bytes") or ""
        await asyncio.sleep(0)  # receiving does not yield while a flood lasts
    raise WebSocketDisconnect


async def send_frame(websocket: WebSocket, **fields: object) -> None:
    if frame := {name: value for name, value in fields.items() if value != ""}:
        await websocket.send_text(orjson.dumps(frame).decode())
