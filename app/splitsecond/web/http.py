"""Reading requests and writing responses, the same way on every route."""

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from splitsecond.chat.chats import Chats
from splitsecond.chat.conversation import Conversation
from splitsecond.errors import TooLargeError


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


def client_address(connection: HTTPConnection) -> str:
    """Of its client. Behind a proxy on this machine, uvicorn takes that from X-Forwarded-For."""
    return connection.client.host if connection.client else ""


def named_conversation(request: Request, chats: Chats) -> Conversation:
    if not (conversation := chats.find(request.path_params["id"])):
        raise HTTPException(404, "There is no such chat.")
    return conversation
