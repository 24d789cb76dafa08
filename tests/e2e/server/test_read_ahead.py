"""Unsent messages that the real model reads ahead."""

import re

import pytest
from playwright.sync_api import expect

from harness.browser import message_box
from harness.client import chatting, fetch_trace, get, post
from harness.server import serving, wait_for

SLOW = 60_000
QUESTION = "Bees dance to tell each other where flowers are. What do ants do instead?"


@pytest.fixture
def server(f32_model):
    with serving(f32_model, "--temperature", "0", "--max-tokens", "12") as server:
        yield server


def resident_tokens(server):
    held = re.search(r"([\d,]+) of [\d,]+ tokens", get(f"{server.url}/parts/cache").text)
    return int(held[1].replace(",", ""))


def cold_reply(server):
    with chatting(server.url) as chat:
        trace = chat.ask(QUESTION)
    post(f"{server.url}/parts/cache", b"").raise_for_status()
    assert resident_tokens(server) == 0
    return trace


def test_a_draft_that_has_rested_leaves_nothing_to_read_and_changes_no_answer(page, server):
    cold = cold_reply(server)
    prompt_tokens = cold["metrics"]["prompt_tokens"]
    page.goto(server.url)
    message_box(page).fill(QUESTION)
    # An unsent message has no events to wait for.
    wait_for(lambda: resident_tokens(server) == prompt_tokens)
    message_box(page).press("Enter")
    reply = page.locator("article")
    expect(reply).to_have_attribute("data-state", "done", timeout=SLOW)
    expect(reply).to_contain_text(f"read {prompt_tokens} ahead of sending, and had none left")
    assert fetch_trace(server.url, reply.get_attribute("data-reply"))["text"] == cold["text"]


def test_a_draft_that_is_changed_is_read_again_only_from_the_change(server):
    cold = cold_reply(server)
    with chatting(server.url) as chat:
        chat.act(action="draft", message=f"{QUESTION} Answer in French, and at length.")
        wait_for(lambda: resident_tokens(server) > cold["metrics"]["prompt_tokens"])
        trace = chat.ask(QUESTION)
    assert 0 < trace["metrics"]["computed_tokens"] < 10 < trace["metrics"]["read_ahead_tokens"]
    assert trace["text"] == cold["text"]
