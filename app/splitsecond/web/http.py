"""The helpers with which every route reads requests and writes responses."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from io import BytesIO
from urllib.parse import parse_qsl, quote

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.conversation_manager import ConversationManager
from splitsecond.errors import TooLargeError

SMALL_BODY_BYTES = MAX_FORM_BYTES = 2**20
MAX_LARGE_BODIES = 2
MB_TIMEOUT_S = 30


class JSONResponse(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return orjson.dumps(content)


def body_slots() -> defaultdict[int, asyncio.Semaphore]:
    """Give each size limit its own slots, so that a slow PDF holds up no request to the API."""
    return defaultdict(partial(asyncio.Semaphore, MAX_LARGE_BODIES))


@asynccontextmanager
async def read_body(request: Request, limit: int, what: str) -> AsyncIterator[bytes]:
    """Read a request's body. A large body waits for a slot, and holds it until the block ends."""
    too_large = TooLargeError(f"{what} is over the limit of {limit // 2**20} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async with AsyncExitStack() as stack:
        body = stack.enter_context(BytesIO())
        chunks = request.stream()
        await _read_past(SMALL_BODY_BYTES, chunks, body)
        if SMALL_BODY_BYTES < body.tell() <= limit:
            await stack.enter_async_context(request.app.state.body_slots[limit])
            await _read_with_timeout(limit, chunks, body)
        if body.tell() > limit:
            raise too_large
        yield body.getvalue()


async def _read_past(size: int, chunks: AsyncIterator[bytes], body: BytesIO) -> bool:
    """Read until the body is longer than `size`. Return False if the stream ends first."""
    async for chunk in chunks:
        body.write(chunk)
        if body.tell() > size:
            return True
    return False


async def _read_with_timeout(limit: int, chunks: AsyncIterator[bytes], body: BytesIO) -> None:
    """Read with a timeout for each megabyte, so that a stalled client cannot keep its slot."""
    has_more = True
    while has_more and body.tell() <= limit:
        try:
            async with asyncio.timeout(MB_TIMEOUT_S):
                has_more = await _read_past(min(limit, body.tell() + 2**20), chunks, body)
        except TimeoutError as error:
            reason = f"The upload stalled: less than 1 MB came in {MB_TIMEOUT_S} s."
            raise HTTPException(408, reason) from error


async def read_form(request: Request) -> dict[str, str]:
    """Read a URL-encoded form. Starlette's own reader would need python-multipart."""
    async with read_body(request, MAX_FORM_BYTES, "The form") as body:
        return dict(parse_qsl(body.decode("latin-1")))


def download_headers(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}


def client_address(connection: HTTPConnection) -> str:
    """Return the client's IP address. Behind a local proxy, that comes from X-Forwarded-For."""
    return connection.client.host if connection.client else ""


def named_conversation(request: Request, chats: ConversationManager) -> Conversation:
    if not (conversation := chats.find(request.path_params["id"])):
        raise HTTPException(404, "There is no such chat.")
    return conversation
