"""The bodies of llama-server's routes for tokens."""

from splitsecond.web.api.unsupported_fields import CheckedModel
from splitsecond.web.api.validators import TokenId


class TokenizeBody(CheckedModel):
    content: str
    model: str | None = None
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False


class DetokenizeBody(CheckedModel):
    tokens: list[TokenId]
    model: str | None = None
