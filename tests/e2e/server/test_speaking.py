"""Reasoning and calls, from the real command to the openai SDK, with a model that says a text."""

import json

import pytest

from harness.client import post
from harness.server import serving
from harness.speaking_model import write_speaking_model
from tests.support.api import openai_client
from tests.worker.templates import TAGGED

PROPERTIES = {"stop": {"type": "string"}, "count": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["stop"]}
TOOLS = [{"type": "function", "function": {"name": "buses", "parameters": SCHEMA}}]
QUESTION = {"role": "user", "content": "When is the next bus?"}
REASONING = "There are two stops."
CALLS = [("buses", {"count": 3, "stop": "42"}), ("buses", {"stop": "Quay"})]
TEXT = (
    f"{REASONING}\n</think>\n\n"
    "<tool_call>\n<function=buses>\n<parameter=count>\n3\n</parameter>\n"
    "<parameter=stop>\n42\n</parameter>\n</function>\n</tool_call>\n"
    "<tool_call>\n<function=buses>\n<parameter=stop>\nQuay\n</parameter>\n</function>\n</tool_call>"
)
CUES = {
    "12:05<end>assistant:<think>\n": "One is sooner.\n</think>\n\nAt noon.",
    "assistant:<think>\n\n</think>\n\n": "Soon.",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("speaking") / "model.gguf"
    write_speaking_model(
        path, TEXT, TAGGED.source, end_of_turn=["<end>"], control=TAGGED.controls, cues=CUES
    )
    with serving(path, "--context", "2048") as server:
        yield server


@pytest.fixture
def chat(server):
    with openai_client(server.url) as client:
        yield client.chat.completions


def calls_of(message):
    return [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls]


def prompt_of(server, **body):
    return post(f"{server.url}/apply-template", json.dumps(body).encode()).json()["prompt"]


def test_reasoning_and_two_typed_calls_lead_to_a_round_that_reuses_them(server, chat):
    first = chat.create(model="any", messages=[QUESTION], tools=TOOLS)
    [choice] = first.choices
    assert (choice.message.reasoning_content.strip(), choice.message.content) == (REASONING, None)
    assert (calls_of(choice.message), choice.finish_reason) == (CALLS, "tool_calls")

    results = [
        {"role": "tool", "tool_call_id": call.id, "content": time}
        for call, time in zip(choice.message.tool_calls, ("12:00", "12:05"), strict=True)
    ]
    messages = [QUESTION, choice.message.to_dict(), *results]
    assert prompt_of(server, messages=messages, tools=TOOLS).endswith(
        f"assistant:<think>\n{TEXT}<end>tool:12:00<end>tool:12:05<end>assistant:<think>\n"
    )
    second = chat.create(model="any", messages=messages, tools=TOOLS)
    [choice] = second.choices
    assert (choice.message.content, choice.finish_reason) == ("At noon.", "stop")
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1


def test_a_stream_gives_the_same_reasoning_and_calls(chat):
    with chat.stream(model="any", messages=[QUESTION], tools=TOOLS) as stream:
        [choice] = stream.get_final_completion().choices
    assert choice.message.reasoning_content.strip() == REASONING
    assert (calls_of(choice.message), choice.finish_reason) == (CALLS, "tool_calls")


def test_an_effort_of_none_closes_the_reasoning_in_the_prompt(server, chat):
    body = {"messages": [QUESTION], "reasoning_effort": "none"}
    assert prompt_of(server, **body).endswith("assistant:<think>\n\n</think>\n\n")
    message = chat.create(model="any", **body).choices[0].message
    assert (message.content, message.to_dict().get("reasoning_content")) == ("Soon.", None)


def test_answers_after_a_result_hold_no_tags(q8_model):
    """This model has the starter model's template, so it gets our prompt too."""
    call = {"name": "buses", "arguments": '{"stop": "Quay"}'}
    messages = [
        QUESTION,
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": call}]},
        {"role": "tool", "tool_call_id": "a", "content": "The next bus leaves at 12:05."},
    ]
    with (
        serving(q8_model, "--context", "1024") as server,
        openai_client(server.url) as client,
    ):
        ask = client.chat.completions.create
        replies = [
            ask(model="any", messages=messages, tools=TOOLS, seed=seed, max_tokens=32)
            for seed in range(5)
        ]
    answers = [reply.choices[0].message.content or "" for reply in replies]
    assert any("12:05" in answer for answer in answers)
    assert [answer for answer in answers if "<" in answer] == []
