"""The chat and the booth in Chromium, in front of a server that reports little."""

import threading

import pytest
from playwright.sync_api import expect

from harness.browser import send
from splitsecond.booth.config import BoothConfig
from tests.support.pages import button, metric
from tests.support.upstream import (
    DONE,
    HANG,
    KEY,
    as_ollama,
    delta,
    in_front_of,
    upstream,
    usage,
)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SPLITSECOND_REMOTE_KEY", KEY)
    with upstream() as server:
        yield server


def test_the_page_marks_what_is_unknown_approximate_and_timed_here(page, server):
    steps = threading.Semaphore(0)

    def answer(_request):
        for chunk in (delta(content="One"), delta(content=" two"), delta("stop")):
            steps.acquire(timeout=30)
            yield chunk
        yield from (usage(20, 2), DONE)

    server.answer = answer
    with in_front_of(server) as app:
        page.goto(app.url)
        expect(page.locator("#status")).to_contain_text("far-away · A server at 127.0.0.1")
        reply = send(page, "Hi")
        expect(reply).to_contain_text("has reported no progress")
        button(reply, "Details").click()
        expect(page.locator("#inspector-cache")).to_contain_text("has not said what it reused")
        steps.release()
        expect(reply).to_contain_text("One")
        steps.release()
        expect(metric(reply, "tokens_per_second")).to_contain_text("~")
        expect(metric(reply, "tokens")).to_have_text("–")
        assert metric(reply, "tokens").get_attribute("data-value") is None
        steps.release()
        expect(metric(reply, "tokens")).to_have_text("2")
        expect(metric(reply, "tokens_per_second")).not_to_contain_text("~")
        expect(reply).to_contain_text("Timed client-side")
        expect(page.locator("#context")).to_have_text("Context 22")
        expect(page.locator("#inspector-wait")).to_contain_text("at the server or on the way")
        expect(page.locator("body")).not_to_contain_text("None")


def test_a_booth_says_where_it_runs_and_offers_no_race(page, server):
    server.answer = [delta(content="Because"), delta(content=" of air."), HANG]
    with in_front_of(server, booth=BoothConfig()) as app:
        page.goto(app.url)
        expect(page.locator("#status")).to_contain_text("Live from another computer")
        expect(button(page, "Race two ways of reading")).to_be_hidden()
        button(page, "Make it read a long page").click()
        expect(page.locator("[data-text]")).to_have_text("Because of air.")
        button(page, "Stop").click()
        expect(page.locator("article")).to_have_attribute("data-state", "stopped")
        assert server.was_left.wait(10)


def test_a_reply_warns_if_ollama_left_out_part_of_the_chat(page, server):
    as_ollama(server)  # It reports a prompt of 20 tokens.
    with in_front_of(server) as app:
        page.goto(app.url)
        expect(page.locator("#status")).to_contain_text("Ollama at 127.0.0.1")
        reply = send(page, "Hi")
        expect(reply).to_have_attribute("data-state", "done")
        expect(reply).not_to_contain_text("left out")
        expect(send(page, "word " * 50)).to_contain_text("left out the start of this chat")
