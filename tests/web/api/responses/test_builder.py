"""Responses and their streams, through OpenAI's own client."""

import json
from dataclasses import replace

import openai
import pydantic
import pytest

from splitsecond.protocol.events import Forwarded, Reported
from splitsecond.protocol.request import Message, ToolCall
from splitsecond.web.api import generation_response
from tests.support.api import answered, openai_client
from tests.support.events import at, call_of, emission, finished, prefilled, queued, spoken, started
from tests.support.upstream import DONE, delta, in_front_of, upstream, usage
from tests.web.api.responses.calls import (
    BUSES,
    QUESTION,
    SEARCH,
    TOWN,
    request_for,
    respond,
    text_of,
    whole_and_streamed,
)

THOUGHT = spoken(100, "<think>", "\nSix", " sevens.\n", "</think>", "\n\n", "Let me", " see.")
CALLS = [
    ("buses", '{"stop": "Quay"}'),
    ("town__buses", "{}"),
    ("town__patch", '{"input":"+ \\"é\\"\\n"}'),
    ("tool_search", '{"query": "trams"}'),
]
CALLING = [
    started(0, reused=60),
    prefilled(50, 40, 50),
    *THOUGHT,
    *(call_of(1000 + n, n, *call) for n, call in enumerate(CALLS)),
    finished(2000, "tool_calls"),
]
TOOLS = [BUSES, TOWN, SEARCH]


def test_a_reply_is_its_reasoning_its_text_and_its_calls_as_the_client_named_them(app):
    for response in whole_and_streamed(app, CALLING, tools=TOOLS):
        assert (response.status, response.model) == ("completed", "Scripted")
        assert [(item.type, text_of(item)) for item in response.output] == [
            ("reasoning", "Six sevens."),
            ("message", "Let me see."),
            ("function_call", '{"stop": "Quay"}'),
            ("function_call", "{}"),
            ("custom_tool_call", '+ "é"\n'),
            ("tool_search_call", {"query": "trams"}),
        ]
        names = [(call.namespace, call.name) for call in response.output[2:5]]
        assert names == [(None, "buses"), ("town", "buses"), ("town", "patch")]


def test_a_reply_that_comes_back_is_one_turn_again(app):
    response, _ = respond(app, CALLING, tools=TOOLS)
    request = request_for(app, input=[QUESTION, *response.output], tools=TOOLS)
    ids = [call.call_id for call in response.output[2:]]
    calls = tuple(ToolCall(*call, call_id) for call, call_id in zip(CALLS, ids, strict=True))
    turn = Message("assistant", "Let me see.", calls=calls, reasoning="Six sevens.")
    assert request.messages[1:] == (turn,)


@pytest.mark.parametrize("kept", ["content", "summary", "encrypted_content"])
def test_any_one_field_brings_the_reasoning_back(app, kept):
    events = [started(0), *THOUGHT, finished(900)]
    _, response = whole_and_streamed(app, events, reasoning={"summary": "auto"})
    item = {"type": "reasoning", kept: response.output[0].to_dict()[kept]}
    request = request_for(app, input=[QUESTION, item, response.output[1], QUESTION])
    assert request.messages[1] == Message("assistant", "Let me see.", reasoning="Six sevens.")


def test_usage_and_figures_are_the_timelines(app):
    for response in whole_and_streamed(app, CALLING, tools=TOOLS):
        assert response.usage.to_dict() == {
            "input_tokens": 100,
            "output_tokens": 27,
            "total_tokens": 127,
            "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 40},
            "output_tokens_details": {"reasoning_tokens": 4},
        }
        assert (response.timings["cache_n"], response.metrics["tokens"]) == (60, 27)


@pytest.mark.parametrize(
    ("reported", "details"),
    [
        (Reported(at(200)), None),
        (Reported(at(200), 3, 9), {}),
        (Reported(at(200), 3, 9, 4), {"input_tokens_details": {"cached_tokens": 4}}),
    ],
)
def test_what_a_remote_server_did_not_count_is_left_out(app, reported, details):
    start = [Forwarded(at(0), "far"), started(0, None, None)]
    response, _ = respond(app, [*start, emission(100, "Hi", None), reported, finished(200)])
    counts = {"input_tokens": 9, "output_tokens": 3, "total_tokens": 12}
    assert response.to_dict()["usage"] == (None if details is None else counts | details)


@pytest.mark.parametrize(
    ("name", "arguments", "given"),
    [("buses", '{"stop": "Qu', '{"stop": "Qu'), ("town__patch", '{"input": "rm -r /tmp', "")],
)
def test_a_call_that_was_cut_off_is_incomplete_and_can_come_back(app, name, arguments, given):
    events = [started(0), call_of(100, 0, name, arguments), finished(200, "length")]
    for response in whole_and_streamed(app, events, tools=TOOLS, max_output_tokens=5):
        [call] = response.output
        assert (response.status, call.status, text_of(call)) == ("incomplete", "incomplete", given)
        assert response.incomplete_details.reason == "max_output_tokens"
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Not JSON."}
    request = request_for(app, input=[QUESTION, call, result], tools=TOOLS)
    assert request.messages[1].calls[0].name == name


def test_the_clients_stream_and_parse_helpers_work(app):
    class Stop(pydantic.BaseModel):
        name: str

    def streamed(client):
        def final(**fields):
            with client.responses.stream(**fields) as stream:
                return stream.get_final_response()

        return final

    events = [started(0), *THOUGHT[:4], *spoken(600, '{"name":', '"Quay"}'), finished(900)]
    for call in (lambda client: client.responses.parse, streamed):
        response, request = answered(app, events, call, input="Hi", text_format=Stop)
        assert response.output_parsed == Stop(name="Quay")
        assert json.loads(request.options.constraint.source)["required"] == ["name"]


def test_a_silent_stream_begins_and_then_repeats_that_it_is_in_progress(app, monkeypatch):
    monkeypatch.setattr(generation_response, "KEEP_ALIVE_S", 0.01)
    with (
        openai_client(app.url) as client,
        client.responses.create(model="any", input="Hi", stream=True) as stream,
    ):
        app.next_script()
        types = [next(stream).type for _ in range(4)]
    assert types == ["response.created", *3 * ["response.in_progress"]]


@pytest.mark.parametrize(
    ("end", "code"),
    [
        (finished(300, "error", "It broke."), "server_error"),
        (finished(300, "error", "It broke.", refused=True), "invalid_prompt"),
        (finished(300, "cancelled"), "invalid_prompt"),
        (replace(finished(300, "error", "It broke."), retry_after_s=1), "rate_limit_exceeded"),
        (finished(300, "error", "It broke.", fault="length"), "context_length_exceeded"),
    ],
)
def test_a_stream_that_fails_ends_with_the_protocols_code_and_no_finished_call(app, end, code):
    events = [queued(0, 1), started(0), call_of(100, 0, "buses", '{"st'), end]
    stream, _ = respond(app, events, stream=True, tools=TOOLS)
    response = stream[-1].response
    assert (stream[-1].type, response.error.code) == ("response.failed", code)
    assert response.error.message.endswith(end.error or generation_response.STOPPED)
    assert [item.status for item in response.output] == ["incomplete"]
    assert "response.output_item.done" not in [event.type for event in stream]


def test_it_works_in_front_of_a_remote_server():
    call = {"index": 0, "id": "far_1", "function": {"name": "town__buses", "arguments": "{}"}}
    chunks = [delta(reasoning_content="Hm."), delta(tool_calls=[call]), delta("tool_calls")]
    with upstream() as far, in_front_of(far) as app, openai_client(app.url) as client:
        far.answer = [*chunks, usage(20, 6), DONE]
        stream = list(client.responses.create(model="any", input="Hi", tools=[TOWN], stream=True))
        response = stream[-1].response
        call_id = response.output[1].call_id
        result = {"type": "function_call_output", "call_id": call_id, "output": "12:05"}
        client.responses.create(model="any", input=[QUESTION, *response.output, result])
    assert (response.output[1].namespace, response.usage.total_tokens) == ("town", 26)
    _, reply, result = far.requests[-1]["messages"]
    [sent] = reply["tool_calls"]
    assert (sent["function"], sent["id"]) == (call["function"], result["tool_call_id"])


@pytest.mark.parametrize(
    ("fault", "param", "code"),
    [("length", "input", "context_length_exceeded"), ("constraint", "text.format", None)],
)
def test_the_engines_refusal_names_our_field(app, fault, param, code):
    refusal = finished(0, "error", "No.", refused=True, fault=fault)
    with pytest.raises(openai.BadRequestError) as raised:
        respond(app, [refusal], stream=True, text={"format": {"type": "json_object"}})
    error = raised.value
    assert (error.param, error.code, error.body["message"]) == (param, code, f"{param}: No.")
