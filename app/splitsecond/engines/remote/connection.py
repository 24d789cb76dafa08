"""The line to a remote server: its address, its key, and each way of failing in plain words."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
import orjson

from splitsecond.addresses import api_address
from splitsecond.errors import PlainError, RefusalError
from splitsecond.settings import Remote
from splitsecond.suspension import running_timeout

CONNECT_S = 10
ANSWER_S = 30  # for anything but a reply
IDLE_S = 2  # servers commonly close an idle connection after 5 s, perhaps just as it is reused
MAX_QUOTE = 400
MAX_ERROR_BYTES = 2**16

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class UnreachableError(PlainError):
    pass


class NoSuchRouteError(PlainError):
    pass


class RemoteBusyError(PlainError):
    def __init__(self, message: str, wait_s: int) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Connection:
    def __init__(self, remote: Remote) -> None:
        self._api = api_address(remote.url)
        self.server = self._api.netloc.decode()
        self._key_variable = remote.key_variable
        self._key = os.environ.get(remote.key_variable or "", "").strip()
        if not re.fullmatch("[!-~]*", self._key):
            raise PlainError(f"{remote.key_variable} has a character that no key can have.")
        self._client = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=httpx2.Timeout(None, connect=CONNECT_S),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_S),
            trust_env=self._api.host not in _LOOPBACK,  # a proxy's loopback is another machine's
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def ask(self, path: str, body: object = None) -> bytes:
        try:
            async with running_timeout(ANSWER_S), self.exchange(path, body) as response:
                return await response.aread()
        except TimeoutError as error:
            raise PlainError(f"{self.server} gave no answer in {ANSWER_S} s.") from error

    @asynccontextmanager
    async def exchange(self, path: str, body: object) -> AsyncIterator[httpx2.Response]:
        """`path` is relative to /v1/. Leaving the block early closes the request."""
        try:
            async with self._client.stream(
                "GET" if body is None else "POST",
                self._api.join(path),
                content=None if body is None else orjson.dumps(body),
                # A compressor on the way would hold text back.
                headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
            ) as response:
                if not response.is_success:
                    raise await self._failure(response)
                yield response
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            reason = f" ({error})" if str(error) else ""
            raise UnreachableError(
                f"Cannot reach {self.server}{reason}. Is it running, and the address right?"
            ) from error
        except httpx2.SSEError as error:
            raise PlainError(f"{self.server} did not answer with a stream. {error}") from error
        except httpx2.HTTPError as error:
            raise PlainError(f"The connection to {self.server} broke off.") from error

    def quoted(self, said: str) -> str:
        """Some servers repeat the key in their complaints."""
        words = " ".join((said.replace(self._key, "[the key]") if self._key else said).split())
        return words if len(words) <= MAX_QUOTE else f"{words[:MAX_QUOTE]}…"

    async def _failure(self, response: httpx2.Response) -> PlainError:
        status, server = response.status_code, self.server
        if status in (401, 403) and (status == 401 or self._key):
            # Not quoted: a server may show a part of the key, which `quoted` cannot find.
            problem = "did not accept the key" if self._key else "needs a key"
            advice = f" Set {self._key_variable}." if self._key_variable else ""
            return PlainError(f"{server} {problem} ({status}).{advice}")
        said = self.quoted(complaint(await anext(response.aiter_bytes(MAX_ERROR_BYTES), b"")))
        if status == 429:
            wait = response.headers.get("retry-after", "")
            wait_s = int(wait) if re.fullmatch(r"[0-9]{1,6}", wait) else 0
            when = f"in {wait_s} s" if wait_s else "later"
            message = f"{server} has too many requests (429). Try again {when}. {said}"
            return RemoteBusyError(message.strip(), wait_s or 1)
        if status in (400, 413, 422):
            return RefusalError(f"{server} refused this ({status}): {said}")
        answer = f"{status} {response.reason_phrase} for {response.url.path}"
        kind = NoSuchRouteError if status in (404, 405) else PlainError
        return kind(f"{server} answered {answer}. {said}".strip())


def complaint(body: bytes | str) -> str:
    """The message in an error, in any shape that servers give it. A proxy's page has none."""
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        text = body if isinstance(body, str) else body.decode(errors="replace")
        return "" if text.lstrip().startswith("<") else text
    match document:
        case {"error": {"message": said}} | {"error": said} | {"message": said} | {"detail": said}:
            return str(said)
    return str(document)
