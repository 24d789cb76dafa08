"""The response."""

from splitsecond.web.api.anthropic.request import MessagesRequest
from splitsecond.web.api.generation import ResponseBuilder


class MessagesBuilder(ResponseBuilder[MessagesRequest]):
    pass
