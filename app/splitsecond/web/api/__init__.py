"""The OpenAI-compatible API. A request's fields are declared in `completion_request.py`."""
