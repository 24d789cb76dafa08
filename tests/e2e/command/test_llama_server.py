"""The remote engine in front of a real llama-server, whose template reasons and calls tools."""

import json

import pytest

from splitsecond.protocol.request import Message, Tool, ToolCall
from splitsecond.protocol.sampling_params import Constraint
from splitsecond.timeline.following import once_ready
from tests.e2e.llama_server import llama_server
from tests.support.upstream import chat_request, replies_from, using

TEMPLATE = r"""
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\n' }}
{%- if message.reasoning_content %}{{ '<think>' + message.reasoning_content + '</think>' }}
{%- endif %}
{{- message.content or '' }}
{%- for call in message.tool_calls or [] %}
{{- '<call>{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson }}{{ '}</call>' }}
{%- endfor %}
{{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n<think>' }}
{%- if enable_thinking is false %}{{ '</think>' }}{% endif %}
{%- endif %}"""
QUESTION = Message("user", "What is the capital of France?")


@pytest.fixture(scope="module")
def peer(q8_model):
    with llama_server(
        q8_model, "-c", "1024", "-t", "1", "--jinja", "--chat-template", TEMPLATE
    ) as url:
        yield url


def asking(*messages, options=None, **fields):
    greedy = {"temperature": 0, "max_tokens": 6} | (options or {})
    return chat_request(QUESTION, *messages, options=greedy, **fields)


def prompt_of(url, request):
    return using(url, lambda engine: engine.apply_template(request))


def test_its_switch_is_found_and_works(peer):
    abilities = using(peer, once_ready).abilities
    assert (abilities.has_thinking_switch, abilities.has_call_format) == (True, True)
    on, off = replies_from(peer, *(asking(options={"thinking": value}) for value in (True, False)))
    assert (on.split.has_reasoning, off.split.has_reasoning) == (True, False)


@pytest.mark.parametrize("prefix", ["<think>Hm", "<think>Hm</think>", "<think>Hm</think>It is"])
def test_it_continues_exactly_where_the_reply_stopped(peer, prefix):
    request = asking(assistant_prefix=prefix)
    assert prompt_of(peer, request).endswith(f"assistant\n{prefix}")
    [reply] = replies_from(peer, request)
    assert reply.tokens
    assert "Hm" not in reply.text
    assert "<think>" not in reply.text


def test_a_schemas_answer_follows_reasoning_that_kept_to_its_budget(peer):
    schema = Constraint("json_schema", '{"enum": ["Paris"]}')
    options = {"constraint": schema, "reasoning_budget": 8, "max_tokens": 60}
    [reply] = replies_from(peer, asking(options=options))
    assert reply.split.whole()[0].strip()
    assert json.loads(reply.answer) == "Paris"


def test_it_renders_earlier_reasoning_and_calls_and_makes_one(peer):
    calls = (ToolCall("look", '{"at": "a"}', "x"), ToolCall("look", '{"at": "b"}', "y"))
    results = [Message("tool", "Paris", call_id=call.id) for call in calls]
    schema = {"type": "object", "properties": {"at": {"enum": ["c"]}}, "required": ["at"]}
    request = asking(
        Message("assistant", "", calls=calls, reasoning="Hm"),
        *results,
        options={"thinking": False, "max_tokens": 80},
        tools=(Tool("look", "Look something up.", schema),),
        must_call=("look",),
        parallel_calls=False,
    )
    prompt = prompt_of(peer, request)
    assert ("<think>Hm</think>" in prompt, prompt.count("<call>")) == (True, 2)
    [call] = replies_from(peer, request)[0].first.calls
    assert (call.name, json.loads(call.arguments)) == ("look", {"at": "c"})
