"""History, branches and the inspector, with the real command and the real model."""

import orjson
import pytest
from playwright.sync_api import expect

from harness.browser import send
from harness.client import chatting, fetch_trace, get, post
from harness.commands import plain_error, splitsecond
from harness.server import has_ended, serving, wait_for
from tests.support.pages import button

SLOW = 60_000
STORY = "Write a story about a lighthouse keeper."


@pytest.fixture(scope="module")
def server(f32_model):
    with serving(f32_model, "--temperature", "0", "--context", "512") as server:
        yield server


def test_after_a_kill_the_message_and_its_reply_are_there_and_marked(q8_model, tmp_path):
    flags = ("--data-dir", str(tmp_path), "--temperature", "0")
    with serving(q8_model, *flags) as server, chatting(server.url, "c") as chat:
        second = splitsecond("--model", q8_model, "--port", "0", "--no-browser", *flags)
        assert "Another splitsecond is already using" in plain_error(second)
        chat.send(STORY, ignore_eos=True)
        chat.until("decoding")
        early = fetch_trace(server.url, chat.reply_id)["text"]
        wait_for(lambda: fetch_trace(server.url, chat.reply_id)["metrics"]["decode_ms"] > 3000)
        server.process.kill()
        wait_for(lambda: has_ended(server.process))
    with serving(q8_model, *flags) as server, chatting(server.url, "c") as again:
        assert "Interrupted." in again.frames[0].html
        trace = fetch_trace(server.url, chat.reply_id)
    assert (trace["state"], trace["messages"][0]["content"]) == ("failed", STORY)
    assert trace["text"].startswith(early)


def test_a_continued_reply_is_the_one_that_would_have_been_written(server):
    with chatting(server.url) as chat:
        whole = chat.ask(STORY, max_tokens=24)
    with chatting(server.url) as chat:
        chat.ask(STORY, max_tokens=12)
        chat.act(action="continue", reply=chat.reply_id, options={"max_tokens": 12})
        chat.receipt("over")
    trace = fetch_trace(server.url, chat.reply_id)
    assert (trace["text"], trace["metrics"]["tokens"]) == (whole["text"], 24)
    assert trace["rounds"][1]["metrics"]["computed_tokens"] == 1

    with chatting(server.url) as chat:
        stop = whole["text"][20:32]
        assert chat.ask(STORY, stop=[stop])["text"] == whole["text"].partition(stop)[0]


def test_an_attachment_costs_the_tokens_that_were_promised(server):
    attachment = {"name": "prices.csv", "text": "item;price\nCafé;3,50 €\n" * 9}
    with chatting(server.url) as bare, chatting(server.url) as chat:
        promised = post(f"{server.url}/c/any/estimate", orjson.dumps(attachment)).json()["tokens"]
        without = bare.ask("Sum it.", max_tokens=1)["metrics"]["prompt_tokens"]
        chat.request(
            action="send", message="Sum it.", attachments=[attachment], options={"max_tokens": 1}
        )
        joint = 2  # The blank line before the message takes two tokens.
        assert chat.finish()["metrics"]["prompt_tokens"] == without + promised + joint


def test_real_traces_pass_the_checks_of_an_import(server, tiny_model):
    with chatting(server.url) as chat:
        trace = chat.ask("Hi", max_tokens=5)
        chat.send(" word" * 400)
        chat.until("prefill")
        chat.stop()
        chat.finish()
    exported = get(f"{server.url}/export.json").content
    with serving(tiny_model) as other:
        post(f"{other.url}/import", exported).raise_for_status()
        assert fetch_trace(other.url, trace["id"]) == trace


def test_an_outgrown_chat_asks_and_the_inspector_shows_where_the_prompt_changed(page, server):
    with chatting(server.url) as chat:
        chat.change(action="configure", options={"max_tokens": 4})
    page.goto(f"{server.url}/c/{chat.conversation}")
    for word in (" apple", " pear"):
        expect(send(page, "Say:" + word * 180)).to_have_attribute(
            "data-state", "done", timeout=SLOW
        )
    reply = send(page, "Say:" + " plum" * 100)
    button(page, "Leave out the oldest turn").click()
    expect(reply).to_have_attribute("data-state", "done", timeout=SLOW)
    expect(page.locator(".left-out")).to_have_count(1)
    button(reply, "Details").click()
    expect(page.locator("#inspector del")).to_contain_text("apple apple")
    expect(page.locator("#inspector ins")).to_contain_text("pear pear")
    expect(page.locator("#inspector pre")).to_contain_text("<|im_start|>user\nSay: pear")
    expect(page.locator(".verdict")).to_contain_text("leaving out turns changed the prompt")
