"""What a completion request may hold that the server does not know, and what it may not."""

import asyncio
import json

import openai
import pytest

from harness.client import post
from splitsecond.protocol.request import Message, ToolCall
from splitsecond.web.api import fields as reading
from splitsecond.web.api.completions.request import ChatCompletionRequest, CompletionRequest
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.system_messages import with_systems_in_results, without_billing_header
from splitsecond.web.api.validators import text_part
from tests.support.api import HI, chat, openai_client
from tests.support.events import emission, finished, started, steady_reply
from tests.support.tools import calling

BILLING = "x-anthropic-billing-header: cc_version=2.1.5; cch=1a2b3;"


def parsed(kind=ChatCompletionRequest, **fields):
    base = {"messages": HI} if kind is ChatCompletionRequest else {"prompt": "Hi"}
    return reading._parsed(json.dumps(base | fields).encode(), kind)


def request_of(**fields):
    return asyncio.run(parsed(**fields).to_request("a"))


def tool(**fields):
    return {"type": "function", "function": {"name": "note", **fields}}


def test_unknown_fields_are_passed_over_at_any_depth_and_listed(app):
    part = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [part], "id": "a"}, HI[0] | {"id": "b", "new": None}]
    extras = {"constraint": "a", "best_of": 1, "typical_p": 1.0, "mirostat_tau": 5, "speed": "fast"}
    _, request = chat(
        app, steady_reply(), messages, store=False, tools=[tool(new=1)], extra_body=extras
    )
    assert request.messages == (Message("user", "Hi"),) * 2
    assert request.options.constraint is None
    assert set(request.api_call.ignored_fields) == {
        *("store", "messages.*.id", "messages.0.content.0.cache_control", "tools.0.function.new"),
        *extras,
    }


def test_the_list_is_bounded():
    listed = parsed(**{f"{n}{'a' * 500}": 1 for n in range(500)}).ignored_fields
    assert (len(listed), listed[-1]) == (reading.MAX_IGNORED_FIELDS + 1, "…")
    assert max(map(len, listed)) == 100


@pytest.mark.parametrize(
    ("fields", "param", "advice"),
    [
        ({"best_of": 2}, "best_of", "other than as 1"),
        ({"guided_choice": ["a"]}, "guided_choice", "not supported"),
        ({"modalities": ["text", "audio"]}, "modalities", "not supported"),
        ({"lora": [{"id": 0}]}, "lora", "not supported"),
        ({"think": False}, "think", "not supported"),
        ({"prompt_logprobs": 0}, "prompt_logprobs", "not supported"),
        ({"messages": [HI[0] | {"images": ["a"]}]}, "messages.0.images", "not supported"),
        ({"kind": CompletionRequest, "tools": [tool()]}, "tools", "not supported"),
        ({"temprature": 0}, "temprature", "temperature is"),
        ({"tempreature": 0}, "tempreature", "temperature is"),
        ({"topP": 0.5}, "topP", "top_p is"),
        ({"max_token": 5}, "max_token", "max_tokens is"),
        ({"tools": [tool(paramters={})]}, "tools.0.function.paramters", "parameters is"),
        ({"logit_bias": {"Hello": 1}}, "logit_bias", "token's id"),
        ({"logit_bias": [["5", 1]]}, "logit_bias", "token's id"),
        ({"logit_bias": [[-1, 1]]}, "logit_bias", "token's id"),
        ({"logit_bias": [5]}, "logit_bias", "pairs"),
        ({"logit_bias": {"5": True}}, "logit_bias", "from -100 to 100"),
        ({"logit_bias": [[5, 1], [5, 2]]}, "logit_bias", "twice"),
        ({"logit_bias": dict.fromkeys(range(2000), 1)}, "logit_bias", "at most 1,024"),
    ],
)
def test_a_field_that_would_change_the_reply_is_refused(fields, param, advice):
    with pytest.raises(ApiError) as refusal:
        parsed(**fields)
    assert (refusal.value.status_code, refusal.value.param) == (400, param)
    assert advice in refusal.value.detail


def test_a_near_name_beside_the_right_one_is_passed_over():
    assert parsed(max_tokens=5, maxTokens=5).ignored_fields == ("maxTokens",)


@pytest.mark.parametrize(
    ("given", "pairs"),
    [({"5": -100, "7": 1.5}, ((5, -100), (7, 1.5))), ([[5, False]], ((5, -100),)), ({}, None)],
)
def test_logit_bias_is_a_map_or_a_list(given, pairs):
    assert request_of(logit_bias=given).options.logit_bias == pairs


def test_only_a_tool_that_says_so_is_strict():
    tools = request_of(tools=[tool(), tool(name="other", strict=True)]).tools
    assert [each.is_strict for each in tools] == [False, True]


def test_a_cut_off_call_is_taken_back(app):
    events = [*calling("note", '{"text": "Bees')[:-1], finished(900, "length")]
    message = chat(app, events, tools=[tool()])[0].choices[0].message
    [call] = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "Not JSON."}
    _, request = chat(app, steady_reply(), [*HI, message, result], tools=[tool()])
    assert request.messages[1].calls == (ToolCall("note", '{"text": "Bees', call.id),)


def test_a_trailing_assistant_message_starts_a_new_turn():
    request = request_of(messages=[*HI, {"role": "assistant", "content": "Hello."}])
    assert (len(request.messages), request.assistant_prefix) == (2, "")


@pytest.mark.parametrize(
    ("system", "kept"),
    [
        (BILLING, []),
        (f"{BILLING}\n\nBe brief.", ["Be brief."]),
        (f"{BILLING}Be brief; be kind.", ["Be brief; be kind."]),
        (f"Be brief.\n{BILLING} last=1\nBe kind.", ["Be brief.\nBe kind."]),
        (f"Never say {BILLING}", [f"Never say {BILLING}"]),
    ],
)
def test_the_billing_line_leaves_only_system_messages(system, kept):
    messages = without_billing_header((Message("system", system), Message("user", BILLING)))
    assert [message.content for message in messages] == [*kept, BILLING]


def test_only_a_system_message_after_a_result_moves():
    roles = ["system", "user", "system", "assistant", "tool", "system", "system", "tool"]
    joined = with_systems_in_results([Message(role, str(n)) for n, role in enumerate(roles)])
    assert [message.content for message in joined] == ["0", "1", "2", "3", "4\n\n5\n\n6", "7"]
    assert joined[4].role == "tool"


def test_a_request_gets_both_changes_and_names_the_line(app):
    messages = [
        {"role": role, "content": content}
        for role, content in [("system", BILLING), ("user", "Hi"), ("tool", "4"), ("system", "Go")]
    ]
    _, request = chat(app, steady_reply(), messages)
    assert request.messages == (Message("user", "Hi"), Message("tool", "4\n\nGo"))
    assert request.api_call.ignored_fields == ("x-anthropic-billing-header",)


def test_a_count_leaves_the_billing_line_out_too(app):
    def count(**fields):
        body = json.dumps({"messages": HI} | fields).encode()
        return post(f"{app.url}/v1/messages/count_tokens", body).json()["input_tokens"]

    assert count() == count(system=BILLING) < count(system="Be brief.")


def test_embeddings_are_said_not_to_be_offered(app):
    with openai_client(app.url) as client, pytest.raises(openai.NotFoundError, match="not offer"):
        client.embeddings.create(model="any", input="Hi")


def test_a_stopped_request_is_not_to_be_retried(app):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat(app, [started(0), emission(5), finished(9, "cancelled")])
    assert refusal.value.code == "stopped"
    assert refusal.value.response.headers["x-should-retry"] == "false"


@pytest.mark.parametrize("kind", [ChatCompletionRequest, CompletionRequest])
@pytest.mark.parametrize("function_call", ["none", "auto"])
def test_fields_that_ask_for_nothing_change_nothing(kind, function_call):
    fields = {"best_of": 1, "echo": False, "suffix": "", "logprobs": False, "logit_bias": {}}
    fields |= {"tools": [], "functions": [], "annotations": [], "modalities": ["text"]}
    names = ["metadata", "store", "service_tier", "safety_identifier", "prediction", "parsed"]
    names += [f"prompt_cache_{end}" for end in ("key", "options", "retention", "breakpoint")]
    names += ["cache_control", "return_token_ids", "include_obfuscation"]
    fields |= dict.fromkeys(names, "a")
    nested = {"stream_options": fields, "function_call": function_call}
    if kind is ChatCompletionRequest:
        nested["messages"] = [fields | {"role": "user", "content": [fields | text_part("Hi")]}]
    assert request_of(kind=kind, **fields, **nested) == request_of(kind=kind)


def test_a_text_completions_logprobs_of_zero_is_not_false():
    assert request_of(kind=CompletionRequest, logprobs=0).options.alternatives == 0
