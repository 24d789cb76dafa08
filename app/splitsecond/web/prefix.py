"""The sub-path under which a proxy serves the app, as `X-Forwarded-Prefix` gives it.

The proxy strips the prefix, so routes and guards never see it. It is only added to what goes out:
to redirects here, to pages by `{{ root }}` and `{{ static }}`, and to cookies. ASGI's `root_path`
would put it in the path that the guards check, and `<base>` would break links to a fragment.
"""

import re
from contextvars import ContextVar
from dataclasses import dataclass
from urllib.parse import quote, unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from splitsecond.errors import PlainError
from splitsecond.web.api.errors import refusal

MAX_PREFIX_CHARACTERS = 256

_SEGMENT = re.compile(r'[^\\?#;"<>\x00-\x1f\x7f]+')
# Each request or socket is a task with a context of its own, which its subtasks inherit.
_prefix = ContextVar("prefix", default="")


class ForwardedPrefix:
    """Middleware that sets the prefix for one request or socket, and adds it to redirects."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            prefix = parse_prefix(",".join(headers.getlist("x-forwarded-prefix")))
        except PlainError as error:
            await refusal(scope["path"], str(error), 400)(scope, receive, send)
            return

        async def send_with_prefix(message: Message) -> None:
            if message["type"] == "http.response.start":
                response = MutableHeaders(scope=message)
                # Starlette's redirect from a trailing slash names the host.
                origin = f"{scope['scheme']}://{headers.get('host')}"
                location = response.get("location", "").removeprefix(origin)
                if location.startswith("/"):
                    response["location"] = prefix + location
            await send(message)

        _prefix.set(prefix)
        await self._app(scope, receive, send_with_prefix if prefix else send)


def parse_prefix(header: str) -> str:
    """Return the prefix as a browser writes it, with no final slash. Chained proxies list parts."""
    parts = [part.strip(" \t").rstrip("/") for part in header.split(",")]
    if not all(map(_is_plain_path, parts)):
        raise PlainError(
            "X-Forwarded-Prefix must be a path such as /llm. It may hold no empty, . or .. "
            'segment, no control character, and none of \\ ? # ; " < >.'
        )
    prefix = quote("".join(parts).encode("latin-1"), safe="/%@:+=!$&'()*")
    if len(prefix) > MAX_PREFIX_CHARACTERS:
        raise PlainError(
            f"X-Forwarded-Prefix is over the limit of {MAX_PREFIX_CHARACTERS} characters."
        )
    return prefix


def _is_plain_path(path: str) -> bool:
    if path and not path.startswith("/"):
        return False
    segments = unquote(path).split("/")[1:]
    return all(_SEGMENT.fullmatch(segment) and segment not in (".", "..") for segment in segments)


def current_prefix() -> str:
    return _prefix.get()


@dataclass(frozen=True)
class PrefixedPath:
    """A path that gets the current prefix each time it is printed, so templates can share it."""

    path: str

    def __str__(self) -> str:
        return current_prefix() + self.path


def cookie_name(name: str) -> str:
    """Add the prefix to a name, since an app at /a/b is also sent the cookies of /a and of /."""
    return name + quote(current_prefix(), safe="")


def cookie_path() -> str:
    return current_prefix() or "/"
