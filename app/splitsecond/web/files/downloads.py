"""The routes that download traces and exports."""

import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.turn import Turn
from splitsecond.exports.archive import archive
from splitsecond.exports.table import figures_table
from splitsecond.exports.trace import chrome_trace_of, trace_of
from splitsecond.exports.transcript import transcript
from splitsecond.web.http import JSONResponse, download_headers, named_conversation
from splitsecond.web.services import Services

_MEDIA_TYPES = {"json": "application/json", "md": "text/markdown", "csv": "text/csv"}


@dataclass(frozen=True)
class DownloadRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/replies/{id:id}.json", self.trace),
            Route("/replies/{id:id}/chrome.json", self.chrome_trace),
            Route("/c/{id:id}/export.json", self.chat_as_json),
            Route("/c/{id:id}/export.md", self.chat_as_markdown),
            Route("/c/{id:id}/figures.csv", self.chat_figures),
            Route("/export.json", self.all_as_json),
            Route("/export.md", self.all_as_markdown),
        ]

    async def trace(self, request: Request) -> Response:
        conversation, turn = self._named_turn(request)
        return JSONResponse(trace_of(turn, conversation.past_of(turn)))

    async def chrome_trace(self, request: Request) -> Response:
        _, turn = self._named_turn(request)
        return JSONResponse(chrome_trace_of(turn))

    async def chat_as_json(self, request: Request) -> Response:
        chat = named_conversation(request, self.services.chats)
        return _download(archive([chat], None), chat.record.title, "json")

    async def chat_as_markdown(self, request: Request) -> Response:
        chat = named_conversation(request, self.services.chats)
        return _download(transcript([chat]), chat.record.title, "md")

    async def chat_figures(self, request: Request) -> Response:
        chat = named_conversation(request, self.services.chats)
        return _download(figures_table(chat), chat.record.title, "csv")

    async def all_as_json(self, request: Request) -> Response:
        defaults = self.services.chats.history.default_setup()
        return _download(archive(self._all_chats(), defaults), None, "json")

    async def all_as_markdown(self, request: Request) -> Response:
        return _download(transcript(self._all_chats()), None, "md")

    def _named_turn(self, request: Request) -> tuple[Conversation, Turn]:
        reply_id = request.path_params["id"]
        if not (conversation := self.services.chats.holding(reply_id)):
            raise HTTPException(404, "There is no such reply.")
        return conversation, conversation.turn(reply_id)

    def _all_chats(self) -> Iterator[Conversation]:
        """Load the chats lazily, so that only one is in memory at a time."""
        chats = self.services.chats
        return filter(None, (chats.find(record.id) for record in chats.history.recent()))


def _download(pieces: AsyncIterator[str | bytes], title: str | None, suffix: str) -> Response:
    stem = "-".join(re.findall(r"\w+", title or ""))[:60] or "splitsecond-chats"
    headers = download_headers(f"{stem}.{suffix}")
    return StreamingResponse(pieces, 200, headers, _MEDIA_TYPES[suffix])
