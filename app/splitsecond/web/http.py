"""Reading requests and writing responses, the same way on every route."""

from urllib.parse import parse_qsl, quote

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from splitsecond.chat.chats import Chats
from splitsecond.chat.conversation import Conversation
from splitsecond.errors import TooLargeError

MAX_FORM_BYTES = 2**20


class JSONResponse(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return orjson.dumps(content)


async def body_within(request: Request, limit: int, what: str) -> bytes:
    too_large = TooLargeError(f"{what} is over the limit of {limit // 2**20} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


async def form_of(request: Request) -> dict[str, str]:
    """Starlette's own reader needs python-multipart, and we have no form that does."""
    body = await body_within(request, MAX_FORM_BYTES, "The form")
    return dict(parse_qsl(body.decode("latin-1")))


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}


def client_address(connection: HTTPConnection) -> str:
    """Of its client. Behind a proxy on this machine, uvicorn takes that from X-Forwarded-For."""
    return connection.client.host if connection.client else ""


def named_conversation(request: Request, chats: Chats) -> Conversation:
    if not (conversation := chats.find(request.path_params["id"])):
        raise HTTPException(404, "There is no such chat.")
    return conversation
