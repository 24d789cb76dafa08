"""Errors in the JSON format that a route's clients expect: Anthropic's, or else OpenAI's."""

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from splitsecond.web.api.paths import is_api
from splitsecond.web.http import JSONResponse

_CANCELLED = 499  # This is the status that nginx and gRPC give a cancelled request.
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = _TYPES | {404: "not_found_error", 408: "timeout_error", 413: "request_too_large"}


class ApiError(HTTPException):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers)
        self.param = param
        self.code = code

    @property
    def is_stop(self) -> bool:
        """Return whether a person stopped the request, so that it should not be sent again."""
        return self.code == "stopped"

    @property
    def body(self) -> dict[str, object]:
        default = "invalid_request_error" if self.status_code < 500 else "server_error"
        kind = _TYPES.get(self.status_code, default)
        error = {"message": self.detail, "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    @property
    def anthropic_body(self) -> dict[str, object]:
        default = "invalid_request_error" if self.status_code < 500 else "api_error"
        kind = _ANTHROPIC_TYPES.get(self.status_code, default)
        return {"type": "error", "error": {"type": kind, "message": self.detail}}

    @property
    def response(self) -> Response:
        return _ErrorResponse(self)


class _ErrorResponse(Response):
    """It chooses its format when it is sent, so that no guard or handler needs to know of two."""

    def __init__(self, error: ApiError) -> None:
        super().__init__(status_code=error.status_code)
        self._error = error

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._error
        body, status = error.body, error.status_code
        if f"{scope['path']}/".startswith("/v1/messages/"):
            body = error.anthropic_body
            # Claude Code answers an unfamiliar 400 by sending the request again.
            status = _CANCELLED if error.is_stop else status
        await JSONResponse(body, status, error.headers)(scope, receive, send)


def refusal(path: str, reason: str, status: int = 403) -> Response:
    return ApiError(status, reason).response if is_api(path) else PlainTextResponse(reason, status)
