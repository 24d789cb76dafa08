"""What servers tell of their models."""

import asyncio

import pytest

from splitsecond.engines.remote.connection import Connection
from splitsecond.engines.remote.discovery import discover
from splitsecond.protocol.model import Abilities
from splitsecond.protocol.request import Message
from splitsecond.settings import Remote
from splitsecond.timeline.following import once_ready
from tests.support.upstream import as_llama_server, as_ollama, chat_request, replies_from, using

LEVELS = ("low", "medium", "high")


@pytest.mark.parametrize(
    ("template", "caps", "abilities"),
    [
        ("{{ messages }}", {}, Abilities()),
        ("<think>", {"supports_tool_calls": True}, Abilities(True, True)),
        ("{{ enable_thinking }}", {}, Abilities(False, True, True)),
        ("{{ reasoning_effort }}", {}, Abilities(False, True, False, LEVELS)),
        (
            "{{ reasoning_effort }}",
            {"reasoning_effort_levels": ["none", "high"]},
            Abilities(False, True, True, ("high",)),
        ),
    ],
)
def test_llama_servers_abilities_come_from_its_template(server, template, caps, abilities):
    as_llama_server(server, template, **caps)
    assert using(server.url, once_ready).abilities == abilities


@pytest.mark.parametrize(
    ("more", "abilities"),
    [
        ({}, Abilities(True, True, True)),
        ({"details": {"family": "gptoss"}}, Abilities(True, True, False, LEVELS)),
        ({"thinking": {"values": [True]}}, Abilities(True, True)),
        ({"thinking": {"values": [False, "max"]}}, Abilities(True, True, True, ("max",))),
    ],
)
def test_ollamas_abilities_come_from_its_description(server, more, abilities):
    as_ollama(server, capabilities=["completion", "tools", "thinking"], **more)
    assert using(server.url, once_ready).abilities == abilities


def test_splitsecond_lists_its_abilities(server):
    meta = {"abilities": {"reasons": True, "efforts": ["low"]}}
    server.models = [{"id": "m", "owned_by": "splitsecond", "meta": meta}]
    assert using(server.url, once_ready).abilities == Abilities(reasons=True, efforts=("low",))


def test_ollama_is_sent_the_models_own_sampling_and_nothing_that_it_ignores(server):
    as_ollama(server, parameters='stop    "<|im_end|>"\ntemperature    0.6\ntop_k    20')
    requests = chat_request(options={"top_k": 5}), chat_request(options={"temperature": 0})
    first, _ = replies_from(server.url, *requests)
    sent = [(body["temperature"], body["top_p"], body.get("top_k")) for body in server.requests]
    assert sent == [(0.6, 0.9, None), (0, 0.9, None)]
    options = first.first.started.options
    assert (options.temperature, options.top_k, first.model.software) == (0.6, None, "Ollama")


def test_ollama_is_told_to_think_if_it_would_not(server):
    as_ollama(server, thinking={"values": [False, True], "default": False})
    replies_from(server.url, chat_request(options={"thinking": True}))
    assert server.requests[0]["reasoning_effort"] == "medium"


def test_ollama_cannot_continue(server):
    as_ollama(server)
    assert replies_from(server.url, chat_request(assistant_prefix="Well"))[0].finished.refused


def test_ollamas_context_is_the_one_that_it_loaded_and_its_model_is_described_once(server):
    as_ollama(server, parameters="num_ctx    8192")

    async def poll_twice():
        connection = Connection(Remote(server.url))
        before = await discover(connection, "m", None)
        server.routes["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 4096}]}
        after = await discover(connection, "m", before)
        await connection.close()
        return before.model.context, after.model.context

    assert asyncio.run(poll_twice()) == (8192, 4096)
    assert (server.paths.count("/"), server.paths.count("/api/show")) == (1, 1)


def test_a_prompt_with_too_many_words_for_ollamas_count_was_truncated(server):
    as_ollama(server)  # It reports a prompt of 20 tokens.
    messages = [
        Message("user", "word " * 30),
        Message("user", "字" * 90),
        Message("user", "word " * 20 + " " * 1000),
        Message("assistant", "<think>" + "word " * 30 + "</think>Yes"),
    ]
    replies = replies_from(server.url, *map(chat_request, messages))
    assert [r.first.reported.prompt_is_truncated for r in replies] == [True, True, False, False]
