"""A replay's page, and the socket that plays it."""

import dataclasses
import math
from dataclasses import dataclass
from itertools import islice

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from splitsecond.chat.message_text import title_of
from splitsecond.chat.playback import Playback, recording_of
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.recordings.recording import Recording
from splitsecond.store.records import UserMessage
from splitsecond.web.inspector.view import SECTIONS
from splitsecond.web.markdown.routes import with_all_highlighted
from splitsecond.web.replay.query import ReplayQuery, in_ns, query_of
from splitsecond.web.replay.socket import ReplaySocket
from splitsecond.web.replay.views import earlier_messages, view_of
from splitsecond.web.services import Services
from splitsecond.web.sockets import send_frame

MAX_LISTED = 60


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


def recordings_at(address: ReplayQuery, services: Services) -> list[Recording]:
    """One for each lane."""
    first = _named(address.trace or next(iter(services.library)), services)
    if not address.against:
        return [first]
    second = _named(address.against, services)
    if second.question.id == first.question.id:  # the ids of their elements must differ
        question = dataclasses.replace(second.question, id=f"{second.question.id}-again")
        second = dataclasses.replace(second, question=question)
    return [first, second]


def choices(address: ReplayQuery, services: Services) -> dict[str, dict[str, str]]:
    """Labels by name, in groups. The chats of the replies that are shown come first."""
    chats, library = services.chats, services.library
    shown = [name for name in (address.trace, address.against) if name and name not in library]
    holders = [chat for name in shown if (chat := chats.holding(name))]
    records = (*(chat.record for chat in holders), *chats.history.recent(MAX_LISTED))
    ids = dict.fromkeys(record.id for record in records)
    latest = (record.question for id_ in ids for record in reversed(chats.history.turns(id_)))
    questions = [*islice(latest, MAX_LISTED)]
    questions += [
        chat.turns[name].question for chat in holders for name in shown if name in chat.turns
    ]
    return {
        "Stored replies": {question.id: _label(question) for question in questions},
        "Recordings": {name: name for name in library},
    }


def _named(name: str, services: Services) -> Recording:
    library = services.library
    if recording := library.get(name) or library.get(name.removesuffix(".json")):
        return recording
    if conversation := services.chats.holding(name):
        turn = conversation.turn(name)
        return recording_of(turn, conversation.past_of(turn))
    raise HTTPException(
        404,
        f"There is no trace named {name}. Give a reply's id, or one of {', '.join(library)}.",
    )


def _label(question: UserMessage) -> str:
    title = title_of(question.message, question.attachments)
    return f"{question.sent_at.astimezone():%d %b %H:%M:%S} · {title}"
