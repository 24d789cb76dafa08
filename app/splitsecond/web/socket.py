"""One page's WebSocket: actions come in, and frames go out."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import orjson
from pydantic import Field, TypeAdapter, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketDisconnected

from splitsecond.chat.conversation import Conversation, Turn
from splitsecond.errors import PlainError
from splitsecond.metrics.timeline import NS_PER_S
from splitsecond.protocol import Options
from splitsecond.web.conversation_view import ConversationView
from splitsecond.web.services import Services
from splitsecond.web.templating import swap

STATUS_INTERVAL_S = 0.1
# The worker gets this long to take a message up, before drawing it competes for the cores.
HEAD_START_S = 0.005


@dataclass(frozen=True)
class Send:
    action: Literal["send"]
    message: str
    options: Options = Options()


@dataclass(frozen=True)
class Stop:
    action: Literal["stop"]
    reply: str


@dataclass(frozen=True)
class ReportPaint:
    action: Literal["painted"]
    reply: str
    on_screen_ms: Annotated[float, Field(ge=0, allow_inf_nan=False)]


Action = Send | Stop | ReportPaint
_ACTIONS: TypeAdapter[Action] = TypeAdapter(Annotated[Action, Field(discriminator="action")])


class ChatSocket:
    def __init__(
        self,
        websocket: WebSocket,
        conversation: Conversation,
        changed: asyncio.Event,
        services: Services,
    ) -> None:
        self._websocket = websocket
        self._conversation = conversation
        self._changed = changed
        self._services = services
        self._view = ConversationView(conversation, services.chats, services.templates)
        self._sent: Turn | None = None
        self._receipt: dict[str, str] = {}  # for this page alone; it rides on the next frame

    async def serve(self) -> None:
        try:
            await self._websocket.accept()
            await self._send(content=self._view.snapshot(self._services.clock()))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._receive_actions())
                tasks.create_task(self._send_frames())
                tasks.create_task(self._send_statuses())
        except* (WebSocketDisconnect, WebSocketDisconnected):
            pass

    async def _receive_actions(self) -> None:
        while (message := await self._websocket.receive())["type"] == "websocket.receive":
            received_ns = self._services.clock()
            try:
                self._act(_parse(message.get("text") or message.get("bytes") or ""), received_ns)
            except PlainError as error:
                await self._send(refused=str(error))
        raise WebSocketDisconnect

    def _act(self, action: Action, received_ns: int) -> None:
        chats = self._services.chats
        match action:
            case Send(_, message, options):
                self._sent = chats.send(self._conversation, message, options, received_ns)
                self._receipt = {"accepted": self._sent.id}
            case Stop(_, reply):
                chats.stop(reply)
            case ReportPaint(_, reply, on_screen_ms):
                chats.painted(self._conversation, reply, on_screen_ms)

    async def _send_frames(self) -> None:
        while True:
            if "accepted" in self._receipt:
                await asyncio.sleep(HEAD_START_S)
            self._changed.clear()
            self._note_refusal()
            now_ns, due_ns = self._services.clock(), self._view.due_ns()
            if self._receipt or (due_ns is not None and due_ns <= now_ns):
                receipt, self._receipt = self._receipt, {}
                await self._send(content=self._view.frame(now_ns), **receipt)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    None if due_ns is None else (due_ns - now_ns) / NS_PER_S
                ):
                    await self._changed.wait()

    def _note_refusal(self) -> None:
        finished = self._sent.timeline.finished if self._sent else None
        if finished and finished.refused:
            self._receipt, self._sent = {"refused": finished.error or ""}, None

    async def _send_statuses(self) -> None:
        async for status in self._services.engine.statuses():
            html = self._services.templates.render("status", status=status)
            await self._send(content=swap("status", html))
            await asyncio.sleep(STATUS_INTERVAL_S)

    async def _send(self, **fields: str) -> None:
        await self._websocket.send_text(orjson.dumps(fields).decode())


def _parse(data: str | bytes) -> Action:
    try:
        return _ACTIONS.validate_python(orjson.loads(data))
    except orjson.JSONDecodeError as error:
        raise PlainError(f"The message could not be read: {error.msg}.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"][1:])) or "action"
        raise PlainError(f"{field}: {problem['msg']}.") from error
