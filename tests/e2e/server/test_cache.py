"""The cache and batching, through the real command and the real model."""

import random

import orjson

from harness.client import chatting, post
from harness.server import serving
from splitsecond.lab.texts import Texts

OPENING = Texts(random.Random(0)).sentences(8)
SHORT = {"max_tokens": 4, "temperature": 0}


def states(folder):
    return list(folder.glob("cache/*"))


def test_a_chat_survives_a_restart_until_it_is_deleted_even_with_the_cache_off(q8_model, tmp_path):
    flags = ("--data-dir", str(tmp_path))
    with serving(q8_model, *flags) as server, chatting(server.url, "kept") as chat:
        first = chat.ask(OPENING, **SHORT)["metrics"]
        post(f"{server.url}/v1/completions", orjson.dumps({"prompt": "Not saved", **SHORT}))
    assert len(states(tmp_path)) == 1
    with serving(q8_model, *flags) as server, chatting(server.url, "kept") as chat:
        trace = chat.ask("And then?", **SHORT)
    assert trace["metrics"]["reused_tokens"] >= first["prompt_tokens"]
    [started] = (event for event in trace["events"] if event["kind"] == "started")
    assert started["cache"]["restored_from"] == "disk"
    with (
        serving(q8_model, *flags, "--cache", "off") as server,
        chatting(server.url, "kept") as chat,
    ):
        assert chat.ask("And then?", **SHORT)["metrics"]["reused_tokens"] == 0
        chat.change(action="delete", conversation="kept")
        assert not states(tmp_path)


def test_a_booth_parks_nothing_on_disk(tiny_model, tmp_path):
    flags = ("--booth", "--token", "t", "--data-dir", str(tmp_path))
    with (
        serving(tiny_model, *flags) as server,
        chatting(server.url, headers={"Authorization": "Bearer t"}) as chat,
    ):
        assert chat.ask("Hi", ignore_eos=True, **SHORT)["metrics"]["prompt_tokens"]
    assert not states(tmp_path)


def test_a_reply_keeps_flowing_while_a_long_prompt_is_read(q8_model):
    with serving(q8_model) as server, chatting(server.url) as a, chatting(server.url) as b:
        a.send("Tell a story.", ignore_eos=True, max_tokens=2000, speculation=False)
        a.until("decoding")
        newcomer = b.ask(OPENING * 6, **SHORT)
        a.stop()
        causes = [event.get("cause") for event in a.finish()["events"]]
    pieces = sum(event["kind"] == "prefilled" for event in newcomer["events"])
    assert causes.count("sharing") >= pieces - 1 > 1
    assert newcomer["metrics"]["phases_ms"]["shared"] > 0
