"""Constraints, tools and pictures in the API, over a scripted engine."""

import base64
import json
from dataclasses import replace

import pytest

from harness.client import post
from harness.fakes.engine import MODEL
from harness.pictures import circle_png
from splitsecond.protocol.request import Message, ToolCall
from splitsecond.protocol.sampling_params import ANY_OBJECT, Constraint
from splitsecond.protocol.status import Ready
from splitsecond.web.api.completions import messages
from tests.support.api import HI, chat
from tests.support.events import emission, finished, started, steady_reply
from tests.support.tools import ADD, WEATHER, calling

TOOLS = [{"type": "function", "function": tool.definition} for tool in (WEATHER, ADD)]
CIRCLE = f"data:image/png;base64,{base64.b64encode(circle_png()).decode()}"


def showing(url):
    text, picture = (
        {"type": "text", "text": "See"},
        {"type": "image_url", "image_url": {"url": url}},
    )
    return [{"role": "user", "content": [text, picture]}]


@pytest.mark.parametrize(
    ("fields", "constraint"),
    [
        ({"response_format": {"type": "text"}}, None),
        ({"response_format": {"type": "json_object"}}, ANY_OBJECT),
        ({"json_schema": {"enum": [1]}}, Constraint("json_schema", '{"enum":[1]}')),
        ({"grammar": 'root ::= "a"'}, Constraint("grammar", 'root ::= "a"')),
        ({"regex": "a+"}, Constraint("regex", "a+")),
    ],
)
def test_each_way_to_constrain_reaches_the_engine(app, fields, constraint):
    assert chat(app, steady_reply(), extra_body=fields)[1].options.constraint == constraint


@pytest.mark.parametrize(
    ("choice", "tools", "must_call"),
    [
        ("auto", (WEATHER, ADD), ()),
        ("none", (WEATHER, ADD), ()),
        ("required", (WEATHER, ADD), ("weather", "add")),
        ({"type": "function", "function": {"name": "add"}}, (WEATHER, ADD), ("add",)),
    ],
)
def test_each_tool_choice_reaches_the_engine(app, choice, tools, must_call):
    _, request = chat(app, steady_reply(), tools=TOOLS, tool_choice=choice)
    assert (request.tools, request.must_call) == (tools, must_call)
    assert request.may_call == (choice != "none")


def test_a_stream_leaves_reasoning_with_no_opening_tag_in_the_content(app):
    words = ["Six sevens.", "\n</th", "ink>\n\n", "It is", " 42."]
    emissions = (emission(10 + n, text) for n, text in enumerate(words))
    events = [started(0, may_open_reasoning=True), *emissions, finished(20)]
    chunks, _ = chat(app, events, tools=TOOLS, stream=True)
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
    assert [delta.content for delta in deltas] == [*words, None]
    assert not any(hasattr(delta, "reasoning_content") for delta in deltas)

    message = chat(app, events, tools=TOOLS)[0].choices[0].message
    assert (message.reasoning_content, message.content) == ("Six sevens.", "It is 42.")


def test_reasoning_text_and_a_call_come_apart_and_can_be_sent_back(app):
    begun, *call = calling("weather", '{"city": "Oslo"}')
    words = ["<thi", "nk>Hm", "m</think>", "I will look."]
    events = [begun, *(emission(10 + n, text) for n, text in enumerate(words)), *call]
    chunks, _ = chat(app, events, tools=TOOLS, stream=True)
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
    parts = [part for delta in deltas for part in delta.tool_calls or ()]
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == "Hmm"
    assert "".join(delta.content or "" for delta in deltas) == "I will look."
    assert [(p.index, bool(p.id), p.function.name, p.function.arguments) for p in parts] == [
        (0, True, "weather", ""),
        (0, False, None, '{"city": "Oslo"}'),
    ]

    [choice] = chat(app, events, tools=TOOLS)[0].choices
    assert (choice.message.reasoning_content, choice.finish_reason) == ("Hmm", "tool_calls")
    call_id = choice.message.tool_calls[0].id
    result = {"role": "tool", "tool_call_id": call_id, "content": "Snow"}
    _, request = chat(app, steady_reply(), [*HI, choice.message, result], tools=TOOLS)
    assert request.messages[1].calls == (ToolCall("weather", '{"city": "Oslo"}', call_id),)
    assert request.messages[2] == Message("tool", "Snow", (), (), call_id)


def test_a_picture_keeps_its_place_in_the_text(app):
    app.engine.status = Ready(replace(MODEL, sees_pictures=True))
    [message] = chat(app, steady_reply(), showing(CIRCLE))[1].messages
    assert (message.content, [shown.at for shown in message.pictures]) == ("See", [3])


def test_decoding_a_picture_is_part_of_its_phase(app, monkeypatch):
    app.engine.status = Ready(replace(MODEL, sees_pictures=True))
    decode = messages.picture_from_url
    monkeypatch.setattr(
        messages, "picture_from_url", lambda url: app.clock.advance(3) or decode(url)
    )
    response, request = chat(app, steady_reply(), showing(CIRCLE))
    assert (response.metrics["phases_ms"]["image"], request.api_call.image_ns) == (3, 3_000_000)
    assert chat(app, steady_reply())[1].api_call.image_ns == 0


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"regex": "a", "grammar": "b"}, "only one of grammar and regex"),
        ({"response_format": {"type": "json_schema"}}, "needs a schema"),
        ({"tools": TOOLS[:1] * 2}, "Two tools are named weather"),
        ({"tool_choice": "required"}, "a tool that tools lacks"),
        ({"tool_choice": {"type": "allowed_tools"}}, 'tool_choice: give "auto"'),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        ({"messages": showing("http://127.0.0.1:1/a.png")}, "never fetched"),
        ({"messages": showing(CIRCLE[:200])}, "damaged"),
    ],
)
def test_a_bad_request_never_reaches_the_engine(app, fields, said):
    app.engine.status = Ready(replace(MODEL, sees_pictures=True))
    response = post(f"{app.url}/v1/chat/completions", json.dumps({"messages": HI} | fields))
    assert (response.status_code, app.engine.arrivals.qsize()) == (400, 0)
    assert said in response.json()["error"]["message"]
