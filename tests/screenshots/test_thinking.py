"""A scripted engine and clock show reasoning, and a round with several calls."""

import pytest
from playwright.sync_api import expect

from harness.client import chatting
from harness.fakes.echo_tools import EchoTools
from harness.fakes.engine import MODEL
from splitsecond.protocol.events import ReasoningCut
from splitsecond.protocol.model import Abilities
from splitsecond.protocol.status import Ready
from tests.support.events import at, finished, prefilled, several_calls, spoken, started
from tests.support.pages import button
from tests.support.scripted_app import scripted_app

THOUGHT = ["<think>", "The", " Moon", " pulls", " on", " the", " near", " side", " most."]
REASONING = [started(4, prompt=40, reused=12), prefilled(380, 28, 375), *spoken(400, *THOUGHT)]


@pytest.fixture
def chat(app):
    app.engine.status = Ready(MODEL, abilities=Abilities(True, True, True, ("low", "high")))
    with chatting(app.url, "tides") as chat:
        yield chat


def ask(chat, **fields):
    chat.request(action="send", message="What causes the tides?", id="reply", **fields)
    chat.receipt("accepted")


def visit(page, app):
    page.goto(f"{app.url}/c/tides")
    expect(page.locator("#chats a")).to_have_count(1)


def test_a_reply_reasons(page, app, chat, matches):
    ask(chat)
    app.next_script().play(*REASONING)
    visit(page, app)
    expect(button(page, "Answer now")).to_be_visible()
    matches("reasoning")


def test_the_budget_cut_the_reasoning(page, app, chat, matches):
    chat.change(action="think", reasoning_effort="high")
    ask(chat)
    answer = spoken(1300, "</think>", "The", " Moon's", " gravity", ".")
    app.next_script().play(*REASONING, ReasoningCut(at(1210), "budget"), *answer, finished(1720))
    chat.finish()
    visit(page, app)
    matches("reasoning-cut")


def test_three_answers_reason(page, app, chat, matches):
    ask(chat, answers=3)
    for script in app.next_scripts():
        script.play(*REASONING)
    visit(page, app)
    expect(button(page, "Answer now")).to_have_count(3)
    matches("reasoning-three", ("laptop",))


def test_several_calls(page, matches):
    with scripted_app(tool_registry=EchoTools()) as app, chatting(app.url, "tides") as chat:
        chat.change(action="configure", tools=["draw", "ask", "echo"])
        ask(chat)
        calls = ("draw", '{"body": "Sun"}'), ("ask", '{"port": "Brest"}'), ("echo", "{}")
        app.next_script().play(*several_calls(*calls))
        visit(page, app)
        expect(button(page, "Allow")).to_be_visible()
        matches("several-calls")
