"""`--token`: a bearer header for programs, and a form that sets a cookie for people."""

import hmac

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from splitsecond.errors import TooLargeError
from splitsecond.web.api.errors import ApiError, is_api
from splitsecond.web.http import form_of
from splitsecond.web.templating import Templates

COOKIE = "splitsecond"
COOKIE_LIFE_S = 30 * 24 * 3600

_CHALLENGE = {"WWW-Authenticate": "Bearer"}


def is_open_to_all(path: str) -> bool:
    return path == "/health" or path.startswith("/static/")


class TokenGuard:
    def __init__(self, app: ASGIApp, token: str, templates: Templates) -> None:
        self._app = app
        self._token = token.encode()
        self._templates = templates
        # Browsers send a cookie to every port of a host, so it must not be the token itself.
        self._pass = hmac.new(self._token, b"signed in", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        app: ASGIApp
        if path == "/sign-in" and scope.get("method") == "POST":
            app = await self._sign_in(Request(scope, receive))
        elif is_open_to_all(path) or self.admits(scope):
            app = self._app
        elif is_api(path):
            reason = "Give this server's token as the API key: Authorization: Bearer TOKEN."
            app = ApiError(401, reason, headers=_CHALLENGE).response
        else:
            app = self._form(path, was_wrong=False)
        await app(scope, receive, send)

    def admits(self, scope: Scope) -> bool:
        connection = HTTPConnection(scope)
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(bearer.strip().encode("latin-1"), self._token)
        return hmac.compare_digest(connection.cookies.get(COOKIE, "").encode(), self._pass.encode())

    async def _sign_in(self, request: Request) -> Response:
        try:
            form = await form_of(request)
        except (TooLargeError, ClientDisconnect):  # this stands in front of the app's own handlers
            return Response(status_code=413)
        wanted = form.get("next", "")
        # Only these addresses are followed, so the form cannot lead to another site.
        destination = wanted if wanted.startswith(("/c/", "/lab")) else "/"
        if not hmac.compare_digest(form.get("token", "").strip().encode(), self._token):
            return self._form(destination, was_wrong=True)
        response = RedirectResponse(destination, 303)
        is_https = request.url.scheme == "https"
        response.set_cookie(COOKIE, self._pass, COOKIE_LIFE_S, httponly=True, secure=is_https)
        return response

    def _form(self, destination: str, *, was_wrong: bool) -> Response:
        html = self._templates.render("sign_in", destination=destination, was_wrong=was_wrong)
        return HTMLResponse(html, 401, _CHALLENGE)
