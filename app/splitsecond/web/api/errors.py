"""Errors in the JSON format that OpenAI's clients expect."""

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response

from splitsecond.web.http import JSONResponse

_OTHER_API_PATHS = ("/models", "/tokenize", "/detokenize", "/apply-template")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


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
    def body(self) -> dict[str, object]:
        default = "invalid_request_error" if self.status_code < 500 else "server_error"
        kind = _TYPES.get(self.status_code, default)
        error = {"message": self.detail, "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    @property
    def response(self) -> Response:
        return JSONResponse(self.body, self.status_code, self.headers)


def is_api(path: str) -> bool:
    return path.startswith(("/v1/", "/models/")) or path in _OTHER_API_PATHS


def refusal(path: str, reason: str, status: int = 403) -> Response:
    return ApiError(status, reason).response if is_api(path) else PlainTextResponse(reason, status)
