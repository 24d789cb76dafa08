"""The response."""

from splitsecond.web.api.generation import ResponseBuilder
from splitsecond.web.api.responses.request import ResponsesRequest


class ResponsesBuilder(ResponseBuilder[ResponsesRequest]):
    pass
