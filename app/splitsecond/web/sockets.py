"""Reading and writing a WebSocket, the same way for every page."""

import asyncio
from collections.abc import AsyncIterator, Coroutine

import orjson
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketDisconnected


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
    raise WebSocketDisconnect


async def send_frame(websocket: WebSocket, **fields: object) -> None:
    if frame := {name: value for name, value in fields.items() if value != ""}:
        await websocket.send_text(orjson.dumps(frame).decode())
