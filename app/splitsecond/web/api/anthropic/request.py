"""The body of a request."""

from splitsecond.web.api.generation import GenerationRequest


class MessagesRequest(GenerationRequest):
    pass
