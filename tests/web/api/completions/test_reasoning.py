"""Reasoning, several calls and the template's inputs, through OpenAI's own client."""

import json
from unittest.mock import AsyncMock

import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from harness.client import post
from splitsecond.errors import PlainError, RefusalError
from splitsecond.protocol.events import CallPart, Emission
from splitsecond.protocol.request import Message
from splitsecond.protocol.sampling_params import SamplingParams
from tests.support.api import HI, answered, chat, openai_client
from tests.support.events import at, emission, finished, started, steady_reply
from tests.support.scripted_app import scripted_app

THOUGHT = ["<think>", "\nSix", " sevens.\n", "</think>", "\n\n", "42."]


@pytest.fixture(scope="module")
def app():
    with scripted_app() as app:
        yield app


def saying(words, **details):
    emissions = (emission(10 * (n + 1), text) for n, text in enumerate(words))
    return [started(0, **details), *emissions, finished(100)]


def messages_of(app, events, messages=HI, **fields):
    """Return a response's message, and the one that the client puts together from a stream."""
    state = ChatCompletionStreamState()
    for chunk in chat(app, events, messages, stream=True, **fields)[0]:
        state.handle_chunk(chunk)
    replies = chat(app, events, messages, **fields)[0], state.get_final_completion()
    return [reply.choices[0].message for reply in replies]


@pytest.mark.parametrize("is_open", [False, True])
def test_reasoning_comes_apart_without_tools_and_can_be_sent_back(app, is_open):
    words = THOUGHT[1:] if is_open else THOUGHT
    for message in messages_of(app, saying(words, opens_reasoning=is_open)):
        _, request = chat(app, steady_reply(1), [*HI, message, *HI])
        assert request.messages[1] == Message("assistant", "42.", reasoning="Six sevens.")


@pytest.mark.parametrize("is_open", [False, True])
def test_the_format_none_leaves_a_whole_block_in_the_content(app, is_open):
    events = saying(THOUGHT[1:] if is_open else THOUGHT, opens_reasoning=is_open)
    for message in messages_of(app, events, extra_body={"reasoning_format": "none"}):
        assert message.content == "".join(THOUGHT)
        assert not hasattr(message, "reasoning_content")


def test_a_raw_completion_keeps_its_reasoning_and_may_have_no_limit(app):
    reply, request = answered(
        app, saying(THOUGHT), lambda client: client.completions.create, prompt="a", max_tokens=-1
    )
    assert (reply.choices[0].text, request.options.max_tokens) == ("".join(THOUGHT), None)


@pytest.mark.parametrize(
    ("fields", "params"),
    [
        ({"verbosity": "low", "reasoning_format": "deepseek", "max_tokens": -1}, {}),
        ({"reasoning_effort": "none"}, {"thinking": False}),
        ({"reasoning_effort": "high"}, {"thinking": True, "reasoning_effort": "high"}),
        ({"chat_template_kwargs": {"enable_thinking": False}}, {"thinking": False}),
        (
            {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": True}},
            {"thinking": True},
        ),
        ({"thinking_budget_tokens": 9}, {"reasoning_budget": 9}),
        ({"reasoning_budget_tokens": 0, "thinking_budget_tokens": 9}, {"reasoning_budget": 0}),
        ({"reasoning_budget_tokens": -1}, {}),
    ],
)
def test_each_control_of_reasoning_reaches_the_engine(app, fields, params):
    assert chat(app, steady_reply(1), extra_body=fields)[1].options == SamplingParams(**params)


def test_the_templates_variables_reach_the_engine_unless_a_field_replaces_them(app):
    kwargs = {"documents": [{"text": "A"}], "reasoning_effort": "no_think"}
    fields = {"extra_body": {"chat_template_kwargs": kwargs}}
    assert chat(app, steady_reply(1), **fields)[1].template_kwargs == kwargs
    _, request = chat(app, steady_reply(1), reasoning_effort="low", **fields)
    assert request.template_kwargs == {"documents": [{"text": "A"}]}


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("reasoning_effort", "huge", '"none"'),
        ("reasoning_budget_tokens", -2, "-1"),
        ("chat_template_kwargs", {"enable_thinking": "false"}, "must be true or false"),
        ("chat_template_kwargs", {"messages": []}, "gives the template messages"),
        ("chat_template_kwargs", {"a": json.loads("[" * 100 + "]" * 100)}, "100 deep"),
        ("chat_template_kwargs", {"a": "a" * 10**6}, "limit is 1,000,000"),
    ],
    ids=range(6),
)
def test_a_bad_control_is_refused_by_name(app, field, value, said):
    with openai_client(app.url) as client, pytest.raises(openai.APIStatusError) as refusal:
        client.chat.completions.create(model="any", messages=HI, extra_body={field: value})
    assert refusal.value.status_code in (400, 413)
    assert field in refusal.value.body["message"]
    assert said in refusal.value.body["message"]


def test_a_returned_message_may_use_either_name_and_lack_content(app):
    returned = [{"reasoning": "A"}, {"reasoning": "B", "reasoning_content": "B"}, {}]
    messages = [{"role": "assistant", "content": None} | fields for fields in returned]
    _, request = chat(app, steady_reply(1), [*HI, *messages, *HI])
    said = [(message.reasoning, message.content) for message in request.messages[1:-1]]
    assert said == [("A", ""), ("B", ""), ("", "")]


@pytest.mark.parametrize(
    ("last", "prefix", "thinking"),
    [
        ({"reasoning_content": "R", "content": "C"}, "<think>R</think>C", None),
        ({"reasoning_content": "R"}, "<think>R", None),
        ({"content": "<think>R"}, "<think>R", None),
        ({"content": "C"}, "C", False),
    ],
)
def test_a_final_message_becomes_the_start_of_the_reply(app, last, prefix, thinking):
    messages = [*HI, {"role": "assistant"} | last]
    _, request = chat(app, steady_reply(1), messages, extra_body={"continue_final_message": True})
    assert (request.assistant_prefix, request.options.thinking) == (prefix, thinking)


def test_continued_reasoning_comes_back_as_reasoning_and_is_timed_as_such(app):
    messages = [*HI, {"role": "assistant", "reasoning_content": "Six"}]
    events, fields = saying(THOUGHT[2:]), {"extra_body": {"continue_final_message": True}}
    for message in messages_of(app, events, messages, **fields):
        assert (message.reasoning_content, message.content) == (" sevens.", "42.")
    assert chat(app, events, messages, **fields)[0].metrics["reasoning_ms"] == 10


def test_several_calls_each_have_their_own_index_and_id(app):
    parts = [
        [CallPart()],
        [CallPart("add", '{"a"')],
        [CallPart("", ": 1}"), CallPart("add", index=1)],
        [CallPart("", '{"a": 2}', 1), CallPart(index=2)],
    ]
    emissions = (Emission(at(9), "", 1, call=one, later_calls=tuple(rest)) for one, *rest in parts)
    events = [started(0), *emissions, finished(20, "tool_calls")]
    for message in messages_of(app, events):
        calls = [(call.function.name, call.function.arguments) for call in message.tool_calls]
        assert calls == [("add", '{"a": 1}'), ("add", '{"a": 2}')]
        assert (message.content, len({call.id for call in message.tool_calls})) == (None, 2)
    assert chat(app, events)[1].parallel_calls
    assert not chat(app, events, parallel_tool_calls=False)[1].parallel_calls


def test_a_template_is_applied_to_the_request_that_a_completion_would_make(app, monkeypatch):
    apply = AsyncMock(side_effect=["A prompt", RefusalError("No."), PlainError("It died.")])
    monkeypatch.setattr(app.engine, "apply_template", apply)
    body = json.dumps({"messages": HI, "reasoning_effort": "low", "stream": True})
    url = f"{app.url}/apply-template"
    assert post(url, body).json() == {"prompt": "A prompt"}
    [applied] = apply.call_args.args
    _, sent = chat(app, steady_reply(1), reasoning_effort="low")
    assert (applied.messages, applied.options) == (sent.messages, sent.options)
    failures = [post(url, body), post(url, body), post(url, "{}")]
    said = [(failure.status_code, failure.json()["error"]["param"]) for failure in failures]
    assert said == [(400, None), (503, None), (400, "messages")]
