"""Constraints, tools and probabilities on the real model, by the API and the socket."""

import json
import math
from itertools import takewhile

import openai
import pydantic
import pytest

from harness.client import chatting, post
from harness.server import COMMAND, running, serving
from tests.support.api import openai_client
from tests.support.tools import ADD, WEATHER

TOOLS = [{"type": "function", "function": tool.definition} for tool in (WEATHER, ADD)]
CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
OSLO = [{"role": "user", "content": "What is the weather in Oslo?"}]


@pytest.fixture(scope="module")
def server(f32_model):
    with serving(f32_model, "--temperature", "0", "--context", "1024") as server:
        yield server


@pytest.fixture
def client(server):
    with openai_client(server.url) as client:
        yield client


class Capital(pydantic.BaseModel):
    city: str
    millions: int = pydantic.Field(ge=20, le=29)


def test_the_client_parses_an_answer_into_its_own_class(client):
    reply = client.chat.completions.parse(model="", messages=CAPITAL, response_format=Capital)
    assert reply.choices[0].message.parsed.city == "Paris"
    assert reply.metrics["phases_ms"]["constraint"] > 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_schema_is_a_400_that_says_where(client, stream):
    asked = {"type": "json_object", "schema": {"properties": {"a": {"not": {}}}}}
    with pytest.raises(openai.BadRequestError, match="at #/properties/a"):
        client.chat.completions.create(
            model="", messages=CAPITAL, response_format=asked, stream=stream
        )


def test_a_streamed_call_is_the_whole_one_and_can_be_answered(client):
    named = {"type": "function", "function": {"name": "weather"}}
    asked = {"model": "", "messages": OSLO, "tools": TOOLS, "tool_choice": named}
    [whole] = client.chat.completions.create(**asked).choices
    # With logprobs no token is forced, so the whole call is cached for the next round.
    with client.chat.completions.stream(**asked, logprobs=True) as stream:
        [streamed] = stream.get_final_completion().choices
    for choice in (whole, streamed):
        [call] = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        assert (call.function.name, json.loads(call.function.arguments)) == (
            "weather",
            {"city": "Oslo"},
        )
    result = {"role": "tool", "tool_call_id": call.id, "content": "Snow, -4 C"}
    messages = [*OSLO, streamed.message.model_dump(), result]
    reply = client.chat.completions.create(model="", messages=messages, tools=TOOLS, max_tokens=1)
    assert reply.timings["prompt_n"] < 35 < reply.timings["cache_n"]


def test_both_prefill_strategies_give_the_same_rounds_and_each_reads_only_what_is_new(server):
    told = {}
    for strategy in ("batched", "autoregressive"):
        post(f"{server.url}/parts/cache", b"").raise_for_status()
        with chatting(server.url) as chat:
            chat.change(action="configure", tools=["calculator"], must_call=True)
            trace = chat.ask("What is 12 * 34?", prefill=strategy, max_tokens=40)
        events = trace["events"]
        chunks = [event["tokens"] for event in events if event["kind"] == "prefilled"]
        first, second = (round_["metrics"] for round_ in trace["rounds"][:2])
        assert (max(chunks) == 1) == (strategy == "autoregressive")
        assert sum(chunks) == sum(r["metrics"]["computed_tokens"] for r in trace["rounds"])
        first_round = takewhile(lambda event: event["kind"] != "finished", events)
        *_, last = (event for event in first_round if event["kind"] == "emission")
        unread = 1 + last["forced"]
        assert second["reused_tokens"] == first["prompt_tokens"] + first["tokens"] - unread
        told[strategy] = trace["text"], [round_["prompt"] for round_ in trace["rounds"]]
    assert told["batched"] == told["autoregressive"]


@pytest.mark.parametrize(
    ("messages", "logprob"),
    [
        ([{"role": "user", "content": "What is the capital of France?"}], -0.1849),
        (
            [
                {"role": "system", "content": "Answer in one short sentence."},
                {"role": "user", "content": "Why is the sky blue?"},
            ],
            -0.1322,
        ),
        (
            [
                {"role": "user", "content": "My cat is called Miso."},
                {"role": "assistant", "content": "That is a lovely name."},
                {"role": "user", "content": "What is my cat called?"},
            ],
            -1.0644,
        ),
    ],
)
def test_the_first_tokens_logprob_is_that_of_transformers(client, messages, logprob):
    """The figures are from transformers 5.27.1, at float32."""
    wild = {"temperature": 3, "extra_body": {"top_k": 1, "repeat_penalty": 1}}
    [choice] = client.chat.completions.create(
        model="", messages=messages, max_tokens=1, logprobs=True, top_logprobs=3, **wild
    ).choices
    [first] = choice.logprobs.content
    assert first.logprob == pytest.approx(logprob, abs=0.02)
    assert (first.token, bytes(first.bytes).decode()) == (choice.message.content,) * 2
    others = [other.logprob for other in first.top_logprobs]
    assert others == sorted(others, reverse=True)
    assert others[0] == first.logprob
    assert sum(map(math.exp, others)) < 1


def test_a_constraint_leaves_the_probabilities_raw_and_each_token_has_one(client):
    asked = {"model": "", "messages": CAPITAL, "logprobs": True, "extra_body": {"regex": "☃ no"}}
    chunks = list(client.chat.completions.create(**asked, stream=True))
    picks = [p for c in chunks if c.choices[0].logprobs for p in c.choices[0].logprobs.content]
    assert b"".join(bytes(pick.bytes) for pick in picks).decode() == "☃ no"
    assert len(picks) == chunks[-1].metrics["tokens"]
    assert picks[0].logprob < -5


def test_a_raw_completion_has_logprobs_in_its_older_shape(client):
    [choice] = client.completions.create(model="", prompt="1, 2,", max_tokens=3, logprobs=2).choices
    logprobs = choice.logprobs
    assert "".join(logprobs.tokens) == choice.text == " 3,"
    assert logprobs.text_offset == [0, 1, 2]
    assert [max(top.values()) for top in logprobs.top_logprobs] == logprobs.token_logprobs


def test_a_branch_goes_on_from_the_alternative_and_counts_only_its_own_tokens(server):
    with chatting(server.url) as chat:
        first = chat.ask(CAPITAL[0]["content"], alternatives=3)
        picks = [pick for event in first["events"] for pick in event.get("picks") or ()]
        begun = picks[0]["token"]["piece"] + picks[1]["alternatives"][1]["piece"]
        chat.request(
            action="branch", reply=first["id"], token=1, alternative=1, options={"max_tokens": 4}
        )
        branch = chat.finish()
    assert branch["text"].startswith(begun)
    assert branch["rounds"][0]["prompt"] == first["rounds"][0]["prompt"] + begun
    assert (branch["metrics"]["tokens"], branch["metrics"]["computed_tokens"]) == (4, 1)


def test_no_branch_is_offered_or_taken_on_a_token_that_the_constraint_rules_out(server):
    with chatting(server.url) as chat:
        chat.change(action="configure", options={"constraint": {"kind": "regex", "source": "7"}})
        reply = chat.ask(CAPITAL[0]["content"], alternatives=3)["id"]
        chat.act(action="inspect", reply=reply, token=0)
        details = ""
        while "Chosen" not in details:
            details = chat.receive().html
        chat.request(action="branch", reply=reply, token=0, alternative=0)
        assert "its constraint rules out" in chat.receipt("refused")["refused"]
    assert (details.count("Ruled out"), details.count("data-alternative")) == (3, 0)


def test_a_schema_with_a_required_call_gives_one_call_and_then_the_answer(server):
    schema = {"properties": {"product": {"type": "integer"}}, "required": ["product"]}
    constraint = {"kind": "json_schema", "source": json.dumps(schema | {"type": "object"})}
    with chatting(server.url) as chat:
        options = {"constraint": constraint}
        chat.change(action="configure", options=options, tools=["calculator"], must_call=True)
        trace = chat.ask("What is 12 * 34?", max_tokens=60)
    assert [round_["metrics"]["finish"] for round_ in trace["rounds"]] == ["tool_calls", "stop"]
    assert list(json.loads(trace["text"])) == ["product"]


def test_continue_finishes_a_call_that_the_limit_keeps_cutting(server):
    with chatting(server.url) as chat:
        chat.change(action="configure", tools=["calculator"], must_call=True)
        whole = chat.ask("What is 12 * 34?", max_tokens=40)["rounds"][0]["metrics"]["tokens"]
        chat.request(action="regenerate", reply=chat.reply_id, options={"max_tokens": 7})
        trace = chat.finish()
        for _ in range((whole - 1) // 7):
            chat.frames = []
            chat.act(action="continue", reply=chat.reply_id, options={"max_tokens": 7})
            trace = chat.finish()
    assert "tool_calls" in [round_["metrics"]["finish"] for round_ in trace["rounds"]]


def test_a_server_in_front_of_this_one_passes_all_of_it_on(server):
    command = [COMMAND, "--remote", server.url, "--port", "0", "--no-browser"]
    with running(command) as front, openai_client(front.url) as client:
        asked = {"model": "", "messages": OSLO, "logprobs": True}
        reply = client.chat.completions.create(**asked, tools=TOOLS[:1], tool_choice="required")
        [choice] = reply.choices
        assert json.loads(choice.message.tool_calls[0].function.arguments) == {"city": "Oslo"}
        assert len(choice.logprobs.content) <= reply.usage.completion_tokens
        [choice] = client.chat.completions.create(**asked, extra_body={"regex": "Wet"}).choices
        assert "".join(pick.token for pick in choice.logprobs.content) == "Wet"
