"""The body of a request."""

from splitsecond.web.api.generation import GenerationRequest


class ResponsesRequest(GenerationRequest):
    pass
