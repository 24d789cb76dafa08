"""A replay's page, and the socket that plays it."""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from splitsecond.changes import is_set_within
from splitsecond.chat.message_text import title_of
from splitsecond.chat.playback import Playback, recording_of
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_MS, NS_PER_S, Clock
from splitsecond.recordings.reader import Recording
from splitsecond.store.records import UserMessage
from splitsecond.validation import checked
from splitsecond.web.chat.conversation_view import FRAME_NS
from splitsecond.web.inspector.view import SECTIONS
from splitsecond.web.markdown.routes import with_all_highlighted
from splitsecond.web.replay.views import ReplayView, View, earlier_messages, view_of
from splitsecond.web.services import Services
from splitsecond.web.sockets import action_of, fields_of, messages_of, run_until_closed, send_frame
from splitsecond.web.templating import SentParts

MAX_LISTED = 60

Scheme = Literal["light", "dark"]
Instant = Annotated[float, Field(ge=0, le=1e13, allow_inf_nan=False)]  # The unit is milliseconds.


class ReplayQuery(BaseModel, frozen=True):
    trace: str | None = None
    against: str | None = None
    at: Instant | None = None
    view: View = "chat"
    theme: Scheme | None = None


def _query_of(query: Mapping[str, str]) -> ReplayQuery:
    given = {name: value for name, value in query.items() if value}
    return checked(TypeAdapter(ReplayQuery), given, "In this address, ")


@dataclass(frozen=True)
class ReplayRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [Route("/replay", self.page), WebSocketRoute("/replay/socket", self.socket)]

    async def page(self, request: Request) -> Response:
        query = _query_of(request.query_params)
        templates = self.services.templates
        config = self.services.booth_config
        playbacks = _playbacks(query, self.services)
        is_booth = query.view == "booth"
        is_frozen = query.at is not None
        html = templates.render(
            "replay/booth" if is_booth else "replay/chat",
            parts=view_of(playbacks, query.view, templates).parts(_in_ns(query.at or 0)),
            lanes=[(playback, earlier_messages(playback)) for playback in playbacks],
            address=query,
            query=query.model_dump(exclude_defaults=True),
            is_frozen=is_frozen,
            choices={} if is_frozen else _choices(query, self.services),
            length_ms=math.ceil(_length_ns(playbacks) / NS_PER_MS),
            scheme=query.theme or (config.scheme if is_booth else None),
            config=config,
            inspector_sections=SECTIONS,
        )
        return HTMLResponse(await with_all_highlighted(html) if is_frozen else html)

    async def socket(self, websocket: WebSocket) -> None:
        try:
            query = _query_of(websocket.query_params)
            playbacks = _playbacks(query, self.services)
        except (PlainError, HTTPException):  # The page reloads, and then shows the reason.
            await websocket.accept()
            await send_frame(websocket, is_gone=True)
            await websocket.close()
            return
        view = view_of(playbacks, query.view, self.services.templates)
        await ReplaySocket(websocket, view, _length_ns(playbacks), self.services.clock).serve()


def _length_ns(playbacks: list[Playback]) -> int:
    return max(playback.recording.length_ns for playback in playbacks)


def _playbacks(query: ReplayQuery, services: Services) -> list[Playback]:
    first = _find_recording(query.trace or next(iter(services.library)), services)
    if not query.against:
        return [Playback(first)]
    second = _find_recording(query.against, services)
    if second.question.id == first.question.id:  # The two lanes' element ids must differ.
        question = replace(second.question, id=f"{second.question.id}-again")
        second = replace(second, question=question)
    return [Playback(first), Playback(second)]


def _choices(query: ReplayQuery, services: Services) -> dict[str, dict[str, str]]:
    """Return each group's labels, by trace name. The chats that are being shown come first."""
    chats, library = services.chats, services.library
    shown = [name for name in (query.trace, query.against) if name and name not in library]
    shown_chats = [chat for chat in map(chats.holding, shown) if chat]
    records = (*(chat.record for chat in shown_chats), *chats.history.recent(MAX_LISTED))
    ids = dict.fromkeys(record.id for record in records)
    latest = (record.question for id_ in ids for record in reversed(chats.history.turns(id_)))
    questions = list(islice(latest, MAX_LISTED))
    for chat in shown_chats:
        questions += [chat.turns[name].question for name in shown if name in chat.turns]
    return {
        "Stored replies": {question.id: _label(question) for question in questions},
        "Recordings": {name: name for name in library},
    }


def _find_recording(name: str, services: Services) -> Recording:
    library = services.library
    if recording := library.get(name) or library.get(name.removesuffix(".json")):
        return recording
    if conversation := services.chats.holding(name):
        turn = conversation.turn(name)
        return recording_of(turn, conversation.past_of(turn))
    reason = f"There is no trace named {name}. Give a reply's id, or one of {', '.join(library)}."
    raise HTTPException(404, reason)


def _label(question: UserMessage) -> str:
    title = title_of(question.message, question.attachments)
    return f"{question.sent_at.astimezone():%d %b %H:%M:%S} · {title}"


@dataclass(frozen=True)
class _Seek:
    action: Literal["wind"]
    speed: Annotated[float, Field(ge=0, le=100)]  # A speed of 0 pauses.
    at_ms: Instant | None = None  # None keeps the current position.


_ACTIONS: TypeAdapter[_Seek] = TypeAdapter(Annotated[_Seek, Field(discriminator="action")])


@dataclass
class ReplaySocket:
    """A replay's WebSocket. The page sets the position and speed, and gets frames as it plays."""

    _websocket: WebSocket
    _view: ReplayView
    _length_ns: int
    _clock: Clock
    _seeked: asyncio.Event = field(default_factory=asyncio.Event)
    _seeks: int = 0
    _from_ns: int = 0  # The latest seek went to this position.
    _since_ns: int = 0  # The clock read this at the latest seek.
    _speed: float = 0

    async def serve(self) -> None:
        await self._websocket.accept()
        await run_until_closed(self._receive(), self._send_frames())

    @property
    def _at_ns(self) -> int:
        played_ns = round((self._clock() - self._since_ns) * self._speed)
        return min(self._from_ns + played_ns, self._length_ns)

    async def _receive(self) -> None:
        async for data in messages_of(self._websocket):
            try:
                seek = action_of(fields_of(data), _ACTIONS)
            except PlainError as error:
                await send_frame(self._websocket, refused=str(error))
                continue
            self._from_ns = self._at_ns if seek.at_ms is None else _in_ns(seek.at_ms)
            self._since_ns = self._clock()
            self._speed = seek.speed
            self._seeks += 1
            self._seeked.set()

    async def _send_frames(self) -> None:
        """Send frames. After a seek and at the end, redraw it all to match the frozen page."""
        await self._seeked.wait()
        while True:
            at_ns = self._at_ns
            has_ended = at_ns == self._length_ns
            is_redraw = self._seeked.is_set() or has_ended
            self._seeked.clear()
            is_playing = bool(self._speed) and not has_ended
            view = self._view
            content = SentParts().swaps_to(view.parts(at_ns)) if is_redraw else view.advance(at_ns)
            await send_frame(
                self._websocket,
                content=content,
                at_ms=at_ns / NS_PER_MS,
                is_playing=is_playing,
                windings=self._seeks,  # The page ignores a frame from before its latest seek.
            )
            await is_set_within(self._seeked, FRAME_NS / NS_PER_S if is_playing else None)


def _in_ns(ms: float) -> int:
    return round(ms * NS_PER_MS)
