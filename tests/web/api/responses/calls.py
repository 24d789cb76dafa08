"""Tools and calls to /v1/responses that these tests share."""

from functools import cache

from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.api import answered
from tests.support.events import steady_reply

SCHEMA = {"type": "object", "properties": {"stop": {"type": "string"}}}
BUSES = {"type": "function", "name": "buses", "parameters": SCHEMA, "strict": False}
PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
}
TOWN = {"type": "namespace", "name": "town", "description": "Our town.", "tools": [BUSES, PATCH]}
SEARCH = {"type": "tool_search", "execution": "client", "description": "Find tools."}
QUESTION = {"role": "user", "content": "Hi"}


def respond(app, events, **fields):
    """Return the response, or its stream's events, and the engine's request."""
    fields = {"input": "Hi"} | fields
    return answered(app, events, lambda client: client.responses.create, **fields)


def request_for(app, **fields):
    return respond(app, steady_reply(1), **fields)[1]


def whole_and_streamed(app, events, **fields):
    """Return both responses, after checking them against the SDK's types and the stream's rules."""
    whole = Response.model_validate(respond(app, events, **fields)[0].to_dict())
    stream = respond(app, events, stream=True, **fields)[0]
    assert_well_formed(stream)
    return whole, stream[-1].response


def assert_well_formed(stream):
    for event in stream:
        _event_type().validate_python(event.to_dict())
    assert [event.sequence_number for event in stream] == list(range(len(stream)))
    assert stream[0].type == "response.created"
    assert len({event.response.id for event in stream if hasattr(event, "response")}) == 1
    ids, done, deltas = [], [], {}
    for event in stream:
        if event.type == "response.output_item.added":
            assert event.output_index == len(ids) == len(done)
            ids.append(event.item.id)
        elif event.type == "response.output_item.done":
            done.append(event.item)
        elif hasattr(event, "item_id"):
            assert (event.item_id, event.output_index) == (ids[-1], len(done))
            deltas[event.item_id] = deltas.get(event.item_id, "") + getattr(event, "delta", "")
    assert done == stream[-1].response.output
    assert [item.id for item in done] == ids
    assert deltas == {item.id: text_of(item) for item in done if item.type != "tool_search_call"}


def text_of(item):
    if item.type in ("message", "reasoning"):
        return "".join(part.text for part in item.content)
    return item.input if item.type == "custom_tool_call" else item.arguments


@cache
def _event_type():
    return TypeAdapter(ResponseStreamEvent)
