"""The guard that keeps other sites out.

Any page that the user visits can send requests to a loopback port, and open a socket to it. The
`Origin` check stops that. The `Host` check stops a site that points its own name at this machine.
A request with no `Origin` cannot be read but can be timed, so `Sec-Fetch-Site` is checked too.
"""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from splitsecond.settings import ServerSettings
from splitsecond.web.api.errors import refusal
from splitsecond.web.api.paths import is_inference

_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}
# Docker and Podman give a container these names for its host. No site can own a .internal name.
_CONTAINER_NAMES = {"host.docker.internal", "host.containers.internal"}
_RESPONSE_STARTS = ("http.response.start", "websocket.http.response.start")
_DEFAULT_HEADERS = {
    "Content-Security-Policy": (
        # With default-src 'none', Firefox would block the icons' <use>, whatever img-src says.
        "default-src 'self'; object-src 'none'; frame-src 'none'; worker-src 'none'; "
        "img-src 'self' data:; font-src 'self' data:; "  # Pictures and themes use data: URLs.
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    # A site that opens one of our pages in a window could otherwise time its loading.
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, browsers would post the sign-in form with "Origin: null".
    "Referrer-Policy": "same-origin",
    # A chat must leave no copy in the browser's cache, where deleting cannot reach.
    "Cache-Control": "no-store",
}


class SiteGuard:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._allowed_hosts = set(filter(None, map(_hostname, settings.allowed_hosts)))
        self._own_hosts = _LOOPBACK_NAMES | self._allowed_hosts | {settings.host.lower()}
        # This guard chooses the origins. Without credentials, a page needs the token itself.
        self._with_cors = CORSMiddleware(
            app,
            allow_origin_regex=".*",
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            allow_private_network=True,
            expose_headers=("Retry-After", "X-Should-Retry"),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] in _RESPONSE_STARTS:
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        app = self._app
        if reason := self._refusal_reason(scope, headers):
            app = refusal(scope["path"], reason)
        elif is_inference(scope["path"]) and self._is_allowed(headers.get("origin")):
            app = self._with_cors
        await app(scope, receive, send_with_headers)

    def _is_allowed(self, origin: str | None) -> bool:
        return origin is not None and _hostname(origin.partition("://")[2]) in self._allowed_hosts

    def _refusal_reason(self, scope: Scope, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        names = self._own_hosts | {scope["server"][0]}
        if origin is None and is_inference(scope["path"]):
            names |= _CONTAINER_NAMES
        if _hostname(host) not in names:
            return f"This server does not answer to {host}. Add that name with --allowed-host."
        if origin is not None:
            site = origin.lower().partition("://")[2]
            # A proxy may change the Host or drop its port, so an allowed host is enough by itself.
            if site != host and not self._is_allowed(origin):
                return f"Pages from {origin} may not use this server."
        elif _is_embedded_elsewhere(headers):
            return "Pages from other sites may not use this server."
        return None


def _is_embedded_elsewhere(headers: Headers) -> bool:
    """Detect any foreign request but a followed link. Another port of this host is "same-site"."""
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    is_navigation = headers.get("sec-fetch-mode") == "navigate"
    is_whole_page = headers.get("sec-fetch-dest", "document") == "document"
    return is_foreign and not (is_navigation and is_whole_page)


def is_loopback(origin: str) -> bool:
    return _hostname(origin) in _LOOPBACK_NAMES


def _hostname(address: str) -> str | None:
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname
    except ValueError:
        return None
