"""Highlighting the code that a page was sent plain. The server keeps none of it."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from splitsecond.attachments.confinement import Reader
from splitsecond.errors import PlainError
from splitsecond.web.http import body_within
from splitsecond.web.services import Services

MAX_CODE_BYTES = 2**20

_HIGHLIGHTER = Reader(
    "splitsecond.web.markdown.highlighter",
    most_s=15,
    most_mb=300,
    advice="It stays plain",
    damaged="is not a JSON list of [language, text] pairs",
)


@dataclass(frozen=True)
class HighlightingRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [Route("/parts/highlight", self.highlight, methods=["POST"])]

    async def highlight(self, request: Request) -> Response:
        async with body_within(request, MAX_CODE_BYTES, "The code") as data:
            try:
                _, blocks = await _HIGHLIGHTER.read(data)
            except PlainError as error:
                raise PlainError(f"The code {error}.") from error
        return Response(blocks, media_type="application/json")
