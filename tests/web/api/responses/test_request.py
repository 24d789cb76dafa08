"""What a body of the Responses API becomes, and the errors that name its fields."""

import asyncio
import base64
import json

import pytest
from pydantic import ValidationError

from harness.client import post
from harness.pictures import circle_png
from splitsecond.limits import MAX_MESSAGE_CHARACTERS
from splitsecond.protocol.request import MAX_TOOLS, Message
from splitsecond.protocol.sampling_params import ANY_OBJECT, SamplingParams
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.fields import to_api_error
from splitsecond.web.api.responses.request import ResponsesRequest
from tests.web.api.responses.calls import BUSES, QUESTION, SCHEMA, SEARCH, TOWN, request_for

PICTURE = {
    "type": "input_image",
    "image_url": f"data:image/png;base64,{base64.b64encode(circle_png()).decode()}",
}
NAMED = {"type": "function", "name": "buses", "namespace": "town"}
ALL = ("buses", "town__buses", "town__patch")


def translated(**fields):
    body = ResponsesRequest.model_validate({"input": "Hi"} | fields)
    return asyncio.run(body.to_request("resp_1"))


def saying(*parts, role="user"):
    return [{"role": role, "content": list(parts)}]


def test_only_the_leading_system_messages_are_joined():
    items = [
        {"type": "message", "role": "developer", "content": "Be kind."},
        *saying({"type": "input_text", "text": "a"}, {"type": "input_text", "text": "b"}),
        *saying({"type": "refusal", "refusal": "No."}, role="assistant"),
        {"role": "developer", "content": "It is noon."},
        QUESTION,
    ]
    assert translated(instructions="Be brief.", input=items).messages == (
        Message("system", "Be brief.\nBe kind."),
        Message("user", "a\nb"),
        Message("assistant", "No."),
        Message("system", "It is noon."),
        Message("user", "Hi"),
    )


def test_a_message_and_a_tools_output_may_have_pictures(app):
    output = [{"type": "input_text", "text": "Here:"}, PICTURE]
    items = [
        *saying(PICTURE),
        {"type": "custom_tool_call", "call_id": "c", "name": "draw", "input": "a circle"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": output},
    ]
    question, _, result = request_for(app, input=items).messages
    assert [picture.at for picture in (*question.pictures, *result.pictures)] == [0, 5]
    assert (result.role, result.call_id) == ("tool", "c")


def test_any_call_that_a_model_made_is_taken_back():
    items = [
        QUESTION,
        {"type": "function_call", "name": "functions/look up", "arguments": "{"},
        {"type": "tool_search_call", "arguments": {"n": 123456789012345678901234}},
    ]
    made_up, search = translated(input=items).messages[1].calls
    assert (made_up.name, made_up.arguments) == ("functions/look up", "{")
    assert search.arguments == '{"n": 123456789012345678901234}'


def test_options_become_sampling_parameters():
    request = translated(
        max_output_tokens=7,
        temperature=0.5,
        top_k=3,
        reasoning={"effort": "high"},
        text={"format": {"type": "json_object"}},
        parallel_tool_calls=False,
        background=False,
    )
    assert not request.parallel_calls
    assert request.options == SamplingParams(
        0.5, 3, max_tokens=7, constraint=ANY_OBJECT, thinking=True, reasoning_effort="high"
    )


def test_every_type_of_tool_is_a_function_to_the_model():
    flat, first, custom, search = translated(tools=[BUSES | {"strict": True}, TOWN, SEARCH]).tools
    assert (flat.name, flat.parameters, flat.is_strict) == ("buses", SCHEMA, True)
    assert (first.name, first.description, first.is_strict) == ("town__buses", "Our town.", False)
    assert (custom.name, custom.parameters["required"]) == ("town__patch", ["input"])
    assert custom.description == "The input must match this lark grammar:\nstart: /.+/"
    assert (search.name, search.description) == ("tool_search", "Find tools.")


def test_items_add_tools_and_replace_those_of_the_same_name():
    items = [
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [BUSES | {"description": "New"}],
        },
        QUESTION,
        {"type": "tool_search_call", "call_id": "c", "arguments": {}},
        {"type": "tool_search_output", "call_id": "c", "tools": [TOWN]},
    ]
    request = translated(input=items, tools=[BUSES])
    assert (tuple(tool.name for tool in request.tools), request.tools[0].description) == (
        ALL,
        "New",
    )
    assert request.messages[-1].content.endswith("town__buses, town__patch")


@pytest.mark.parametrize(
    ("choice", "offered", "must_call", "is_parallel"),
    [
        ("auto", ALL, (), True),
        ("none", ALL, (), True),
        ("required", ALL, ALL, True),
        ({"type": "function", "name": "buses"}, ALL, ("buses",), False),
        (NAMED, ALL, ("town__buses",), False),
        ({"type": "custom", "name": "patch"}, ALL, ("town__patch",), False),
        ({"type": "allowed_tools", "mode": "required", "tools": [NAMED]}, ALL, ALL[1:2], True),
        ({"type": "allowed_tools", "mode": "auto", "tools": [TOWN]}, ALL[1:], (), True),
    ],
)
def test_each_form_of_tool_choice(choice, offered, must_call, is_parallel):
    request = translated(tools=[BUSES, TOWN], tool_choice=choice)
    assert tuple(tool.name for tool in request.tools) == offered
    assert (request.must_call, request.parallel_calls) == (must_call, is_parallel)
    assert request.may_call == (choice != "none")


def test_what_has_no_effect_is_passed_over_and_listed(app):
    items = [
        QUESTION,
        {"type": "reasoning", "summary": [], "encrypted_content": "gAAAAB"},
        {"type": "web_search_call", "id": "ws_1", "action": {"type": "search"}},
        {"role": "assistant", "content": "Rain.", "phase": "final_answer"},
    ]
    tools = [{"type": "web_search", "external_web_access": False}, BUSES, {"type": "tool_search"}]
    request = request_for(
        app,
        input=items,
        tools=tools,
        store=True,
        include=["reasoning.encrypted_content"],
        prompt_cache_key="a",
        temperature=0,
        text={"verbosity": "low"},
    )
    assert request.messages[1:] == (Message("assistant", "Rain."),)
    assert [tool.name for tool in request.tools] == ["buses"]
    assert set(request.api_call.ignored_fields) == {
        *("store", "prompt_cache_key", "text.verbosity", "tools.0.web_search"),
        *("tools.2.tool_search", "input.1.encrypted_content", "input.2.web_search_call"),
        "input.3.phase",
    }


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": {"id": "c"}}, "conversation", "stores nothing"),
        ({"background": True}, "background", "stores nothing"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input.0", "stores nothing"),
        ({"input": [{"id": "a"}]}, "input.0", "stores nothing"),
        ({"input": [QUESTION, {"type": "compaction"}]}, "input.1", "compact"),
        ({"top_logprobs": 2}, "top_logprobs", "/v1/chat/completions"),
        ({"include": ["message.output_text.logprobs"]}, "include", "/v1/chat/completions"),
        ({"input": []}, "input", "no message"),
        ({"input": 1}, "input", "text or a list"),
        ({"input": [1]}, "input.0", "an object"),
        ({"input": [{"type": []}]}, "input.0.type", "text"),
        ({"input": [{"type": "function_call", "name": "a"}]}, "input.0.arguments", "missing"),
        ({"input": saying({"type": "input_file"})}, "input.0.content.0", "no files"),
        ({"input": saying(PICTURE | {"file_id": "f"})}, "input.0.content.0", "no files"),
        ({"input": saying({"type": "input_text"})}, "input.0.content.0", "needs text"),
        ({"input": saying(PICTURE, role="assistant")}, "input.0", "pictures"),
        ({"input": saying(PICTURE | {"image_url": "circle.png"})}, "input", "data"),
        ({"input": saying(*65 * [PICTURE])}, "input", "64 pictures"),
        ({"temperature": -1}, "temperature", "at least 0"),
        ({"temprature": 0}, "temprature", "but temperature is"),
        ({"max_tokens": 9}, "max_tokens", "not supported"),
        ({"n": 2}, "n", "not supported"),
        ({"tools": [TOWN | {"name": "a" * 250}]}, "tools.0", "too long"),
        ({"top_p": "high"}, "top_p", "a number"),
        ({"max_output_tokens": 0}, "max_output_tokens", "at least 1"),
        ({"reasoning": {"effort": "huge"}}, "reasoning.effort", '"high"'),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format", "needs a schema"),
        ({"text": {"format": {"type": "json_object"}}, "regex": "a"}, "text.format", "text.format"),
        ({"tools": [{"type": "function", "function": BUSES}]}, "tools.0.name", "missing"),
        ({"tools": [BUSES, BUSES]}, "tools", "named buses"),
        ({"tools": (MAX_TOOLS + 1) * [BUSES]}, "tools", "at most"),
        ({"tools": [BUSES], "tool_choice": NAMED}, "tool_choice", "lacks"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice.type", '"function"'),
        ({"tool_choice": "any"}, "tool_choice", '"required"'),
    ],
)
def test_an_error_names_the_field_that_was_sent(fields, param, words):
    with pytest.raises((ApiError, ValidationError)) as raised:
        translated(**fields)
    error = raised.value if isinstance(raised.value, ApiError) else to_api_error(raised.value)
    assert (error.status_code, error.param) == (400, param)
    assert words in error.detail


def test_the_sdks_other_fields_are_not_taken_for_misspellings():
    names = {"access_programs", "context_management", "image", "max_tool_calls", "metadata"}
    names |= {"prompt_cache_options", "safety_identifier", "service_tier", "truncation"}
    body = ResponsesRequest.model_validate({"input": "Hi"} | dict.fromkeys(names, "a"))
    assert set(body.ignored_fields) == names


@pytest.mark.parametrize("place", ["instructions", "input.1"])
def test_a_text_over_the_limit_is_named_by_its_place(app, place):
    texts = {"instructions": "a", "input.1": "a"} | {place: "a" * (MAX_MESSAGE_CHARACTERS + 1)}
    items = [{"type": "web_search_call"}, {"role": "user", "content": texts["input.1"]}]
    body = json.dumps({"instructions": texts["instructions"], "input": items})
    response = post(f"{app.url}/v1/responses", body.encode())
    assert response.status_code == 413
    assert response.json()["error"]["message"].startswith(f"{place} is 1,000,001 characters")
