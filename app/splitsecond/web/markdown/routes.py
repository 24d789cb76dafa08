"""The route that highlights code which a page first showed plain. The server keeps no code."""

import re
from dataclasses import dataclass
from html import unescape

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from splitsecond.child.sandbox import SandboxedFileReader, SandboxLimits
from splitsecond.errors import PlainError
from splitsecond.web.http import read_body
from splitsecond.web.services import Services

MAX_CODE_BYTES = 2**20

_HIGHLIGHTER = SandboxedFileReader(
    "splitsecond.web.markdown.highlighter",
    SandboxLimits(cpu_s=15, memory_mb=300),
    over_limit_advice="It stays plain",
    crash_reason="is not a JSON list of [language, text] pairs",
)
_PLAIN_CODE = re.compile(r'<code data-highlight="([^"]*)">(.*?)</code>', re.DOTALL)
_TAG = re.compile("<[^>]*>")


@dataclass(frozen=True)
class HighlightingRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [Route("/parts/highlight", self.highlight, methods=["POST"])]

    async def highlight(self, request: Request) -> Response:
        async with read_body(request, MAX_CODE_BYTES, "The code") as blocks:
            return Response(await _highlight(blocks), media_type="application/json")


async def with_all_highlighted(html: str) -> str:
    """Highlight the remaining code in a page that has no script to request it."""
    found = _PLAIN_CODE.findall(html)
    if not found:
        return html
    blocks = [(unescape(language), unescape(_TAG.sub("", code))) for language, code in found]
    try:
        highlighted = iter(orjson.loads(await _highlight(orjson.dumps(blocks))))
    except PlainError:  # The code can be read as it is.
        return html

    def next_block(_match: re.Match[str]) -> str:
        lines = "".join(f"<span>{line}</span>" for line in next(highlighted))
        return f"<code>{lines}</code>"

    return _PLAIN_CODE.sub(next_block, html)


async def _highlight(blocks: bytes) -> bytes:
    try:
        return bytes(await _HIGHLIGHTER.read(blocks))
    except PlainError as error:
        raise PlainError(f"The code {error}.") from error
