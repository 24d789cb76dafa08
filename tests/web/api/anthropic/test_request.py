"""What a Messages request asks of the engine."""

import base64

import anthropic
import pytest

from harness.pictures import circle_png
from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.protocol.sampling_params import SamplingParams
from tests.attachments.test_reading import pdf
from tests.support.api import HI
from tests.web.api.anthropic.client import SCHEMA, TOOLS, ask, request_for

USE = {"type": "tool_use", "id": "a", "name": "time", "input": {"z": "é", "a": 1}}
LINKED = {"type": "url", "url": "https://example.invalid/a"}
SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*blocks):
    return {"role": "user", "content": blocks}


def assistant(*blocks):
    return {"role": "assistant", "content": blocks}


def result(*blocks, **more):
    return {"type": "tool_result", "tool_use_id": "a", "content": blocks, **more}


def inline(kind, data):
    return {"type": kind, "source": {"type": "base64", "data": base64.b64encode(data).decode()}}


def after_call(app, *blocks):
    return request_for(app, messages=[*HI, assistant(USE), user(*blocks)]).messages[2:]


def test_a_history_keeps_its_order_its_reasoning_and_the_order_of_arguments(app):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "any"}
    hidden = {"type": "redacted_thinking", "data": "AAAA"}
    request = request_for(
        app,
        system=[text("One.", cache_control={"type": "ephemeral"}), text("Two.")],
        messages=[
            *HI,
            {"role": "system", "content": "Be brief."},
            assistant(hidden, thought, text("Wait."), USE, USE | {"id": "b", "input": {}}),
            user(result(text("No."), is_error=True), result(tool_use_id="b"), text("And?")),
        ],
        context_management={"edits": []},
    )
    calls = (ToolCall("time", '{"z": "é", "a": 1}', "a"), ToolCall("time", "{}", "b"))
    assert request.messages == (
        Message("system", "One.\nTwo."),
        Message("user", "Hi"),
        Message("system", "Be brief."),
        Message("assistant", "Wait.", calls=calls, reasoning="Hm."),
        Message("tool", "Error:\nNo.", call_id="a"),
        Message("tool", "", call_id="b"),
        Message("user", "And?"),
    )
    assert set(request.api_call.ignored_fields) == {
        "context_management",
        "system.0.cache_control",
        "messages.2.content.0.type=redacted_thinking",
    }


def test_a_reminder_after_a_result_starts_no_turn_of_the_user(app):
    messages = after_call(app, result(text("Noon")), text("<system-reminder>Go on."))
    assert "user" not in [message.role for message in messages]
    assert messages[-1].content.endswith("Go on.")


@pytest.mark.parametrize(
    ("block", "said"),
    [
        ({"type": "tool_reference", "tool_name": "time"}, "The tool time is available."),
        ({"type": "document", "title": "T", "source": {"type": "text", "data": "A"}}, "T\nA"),
        ({"type": "document", "source": {"type": "content", "content": "A"}}, "A"),
        ({"type": "search_result", "title": "T", "source": "S", "content": "A"}, "T (S)\nA"),
        (inline("document", pdf("Plums are ripe")), "Plums are ripe"),
        (inline("document", b""), "[The document is empty.]"),
        ({"type": "document", "source": LINKED}, "no file is ever fetched"),
        ({"type": "image", "source": LINKED}, "[A picture is never fetched"),
        (inline("image", b"words"), "[The picture is in none of the formats"),
        ({"type": "hologram"}, "[A block of the type hologram cannot be read here.]"),
    ],
)
def test_nothing_in_a_result_is_refused(app, block, said):
    [message] = after_call(app, result(block))
    assert said in message.content


def test_a_picture_keeps_its_place_in_a_message_or_a_result(app):
    blocks = text("See"), inline("image", circle_png())
    messages = after_call(app, result(*blocks), *blocks)
    assert [(m.role, m.pictures[0].at) for m in messages] == [("tool", 3), ("user", 3)]


def test_every_own_tool_is_offered_and_anthropics_are_listed(app):
    tools = [SEARCH, TOOLS[0] | {"strict": True}, TOOLS[1] | {"defer_loading": True}]
    request = request_for(app, tools=tools)
    assert set(map(repr, request.tools)) == {
        repr(Tool("weather", "", SCHEMA, is_strict=True)),
        repr(Tool("time", "", SCHEMA)),
    }
    assert request.api_call.ignored_fields == (
        "tools.0.type=web_search_20250305",
        "tools.2.defer_loading",
    )


@pytest.mark.parametrize(
    ("choice", "may_call", "must_call", "is_parallel"),
    [
        ({"type": "auto", "disable_parallel_tool_use": True}, True, set(), False),
        ({"type": "any"}, True, {"weather", "time"}, True),
        ({"type": "tool", "name": "time"}, True, {"time"}, False),
        ({"type": "none"}, False, set(), True),
    ],
)
def test_a_tool_choice_keeps_every_tool(app, choice, may_call, must_call, is_parallel):
    request = request_for(app, tools=TOOLS, tool_choice=choice)
    assert (len(request.tools), request.may_call) == (2, may_call)
    assert (set(request.must_call), request.parallel_calls) == (must_call, is_parallel)


@pytest.mark.parametrize(
    ("fields", "params"),
    [
        ({"temperature": 0, "top_k": 3, "top_p": 1}, {"temperature": 0, "top_k": 3, "top_p": 1}),
        ({"stop_sequences": ["a"]}, {"stop": ("a",)}),
        ({"seed": 7, "logit_bias": {"5": 1}}, {"seed": 7, "logit_bias": ((5, 1),)}),
        ({"repetition_penalty": 1.5, "n": 1, "stop": []}, {"repeat_penalty": 1.5}),
        ({"thinking": {"type": "disabled"}}, {"thinking": False}),
        ({"thinking": {"type": "adaptive", "display": "omitted"}}, {}),
        ({"thinking": {"type": "of_a_later_release"}}, {}),
        ({"output_config": {"effort": "max"}}, {"reasoning_effort": "max"}),
        (
            {"thinking": {"type": "enabled", "budget_tokens": 9}},
            {"thinking": True, "reasoning_budget": 9},
        ),
    ],
)
def test_options_become_sampling_params(app, fields, params):
    assert request_for(app, **fields).options == SamplingParams(max_tokens=50, **params)


def test_an_unknown_field_is_listed_even_if_it_is_near_a_known_one(app):
    unknown = {"thinkings": {}, "max_token": 1, "logit_biases": 1, "speed": "fast"}
    assert set(request_for(app, seed=1, **unknown).api_call.ignored_fields) == set(unknown)


def test_any_call_that_a_model_made_is_taken_back(app):
    use = USE | {"name": "functions/look up", "input": {"n": 123456789012345678901234}}
    request = request_for(app, messages=[*HI, assistant(use), user(result())])
    call = ToolCall("functions/look up", '{"n": 123456789012345678901234}', "a")
    assert request.messages[1].calls == (call,)


def test_a_format_becomes_a_constraint(app):
    request = request_for(app, output_config={"format": {"type": "json_schema", "schema": {}}})
    assert request.options.constraint.source == "{}"


@pytest.mark.parametrize(
    ("fields", "start"),
    [
        ({"max_tokens": None}, "max_tokens is missing"),
        ({"temperature": -1}, "temperature must be at least 0"),
        ({"stop_sequences": [""]}, "stop_sequences.0 must not be empty"),
        ({"stop": ["a"]}, "stop: it is not supported"),
        ({"n": 2}, "n: it is not supported"),
        ({"mirostat": 2}, "mirostat: it is not supported"),
        ({"seed": "a"}, "seed must be a whole number"),
        ({"messages": [assistant(USE | {"input": []})]}, "messages.0.content.0.input must be an"),
        ({"system": "a" * 1_000_001}, "system is 1,000,001"),
        ({"system": 3}, "system: give text or a list of blocks"),
        ({"messages": [user({"type": "text"})]}, "messages.0.content.0.text is missing"),
        ({"messages": [user({"type": []})]}, "messages.0.content.0.type must be text"),
        ({"messages": [user(result(3))]}, "messages.0.content.0.content.0 must be an object"),
        ({"messages": [user(USE)]}, "messages.0: the role user has no blocks of the type tool_use"),
        ({"messages": [*HI, assistant(USE)]}, "messages.1 needs its tools' results"),
        ({"messages": [assistant(text("A"))]}, "messages.0 needs a user's message"),
        (
            {"messages": [user(inline("image", b""))]},
            "Could not process image at messages.0.content.0. The picture is empty",
        ),
        ({"messages": [user(result(*[inline("image", b"")] * 65))]}, "A request may have 64"),
        ({"messages": [user(*[inline("document", b"")] * 33)]}, "A request may have 64"),
        ({"system": "A", "messages": [user(text("a" * 1_000_001))]}, "messages.0 is 1,000,001"),
        ({"tools": [SEARCH, {"name": "a"}]}, "tools.1: a tool needs a name and an input_schema"),
        ({"tools": TOOLS * 2}, "Two tools are named"),
        ({"tool_choice": {"type": "any"}}, "tool_choice asks for a tool"),
        (
            {"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
            "tool_choice asks for web_search, which this server lacks",
        ),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": {"a": "a" * 200_000}}}},
            "output_config.format is over the limit",
        ),
    ],
)
def test_an_error_names_the_field_that_was_sent(app, fields, start):
    with pytest.raises(anthropic.APIStatusError) as raised:
        ask(app.url, extra_body=fields)
    assert raised.value.status_code in (400, 413)
    assert raised.value.body["error"]["message"].startswith(start)
