"""What the protocols share whose bodies are rewritten as a chat completion's."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pydantic import ValidationError

from splitsecond.errors import TooLargeError
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import to_api_error
from splitsecond.web.api.unsupported_fields import OffValues

# Another protocol has its own field for each of these, or no place in its response for the result.
CHAT_ONLY_FIELDS: OffValues = {
    **dict.fromkeys(("messages", "max_tokens", "max_completion_tokens", "response_format"), ()),
    **dict.fromkeys(("reasoning_effort", "reasoning_format"), ()),
    **dict.fromkeys(("logprobs", "continue_final_message"), (False,)),
    **dict.fromkeys(("return_progress", "timings_per_token"), (False,)),
    "n": (1,),
}

_CHAT_NAME = re.compile(r"^(messages(\.\d+)?|stop)\b|\bresponse_format\b")


@contextmanager
def errors_renamed(names: Mapping[str, str]) -> Iterator[None]:
    """Make a chat request's errors name the client's fields. `names` is keyed by the chat's."""
    try:
        yield
    except ValidationError as error:
        raise renamed(to_api_error(error), names) from error
    except ApiError as error:
        raise renamed(error, names) from error
    except TooLargeError as error:
        raise TooLargeError(_with_own_name(str(error), names)) from error


def renamed(error: ApiError, names: Mapping[str, str]) -> ApiError:
    message = _with_own_name(error.detail, names)
    param = error.param and _with_own_name(error.param, names)
    return ApiError(error.status_code, message, param=param, code=error.code)


def _with_own_name(text: str, names: Mapping[str, str]) -> str:
    return _CHAT_NAME.sub(lambda name: names.get(name[0], name[0]), text, count=1)
