"""The page in Chromium, over a scripted engine."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from harness.browser import message_box
from tests.support.events import emission, finished, prefilled, queued, started, steady_reply
from tests.support.pages import begin, metric
from tests.support.scripted_app import scripted_app

HOSTILE = '<img src=x onerror="alert(1)"></hx-partial><b>{{ 7 * 7 }}</b>'


pytestmark = pytest.mark.usefixtures("opened")


def test_a_reply_shows_each_phase_as_it_happens(page, app):
    reply, script = begin(page, app)
    expect(message_box(page)).to_have_value("")
    expect(page).to_have_url(f"{app.url}/c/{script.request.conversation}")

    script.play(queued(500, 2))
    expect(reply).to_contain_text("number 2 in line")
    app.clock.advance(1000)
    expect(metric(reply, "ttft_ms")).to_have_text("1.5 s")
    assert metric(reply, "ttft_ms").get_attribute("data-value") is None

    script.play(started(1500, prompt=300, reused=100), prefilled(1800, 150, 300))
    expect(reply.locator("progress")).to_have_js_property("position", 0.75)
    expect(reply.locator("[data-text]")).to_be_empty()

    script.play(prefilled(1900, 50, 100), emission(2000, "One"), emission(2100, " two"))
    expect(reply.locator("[data-text]")).to_have_text("One")
    app.clock.advance(100)
    expect(reply.locator("[data-text]")).to_have_text("One two")
    expect(reply).to_have_attribute("data-state", "decoding")
    expect(reply.locator("dd")).to_have_text(["2.00 s", "100 ms", "10.0 tok/s", "2"])

    script.play(finished(2200, "context"))
    expect(reply).to_contain_text("Cut off at the end of the context, 8,192 tokens.")
    expect(page.get_by_role("button", name="Send")).to_be_visible()


def test_a_figure_belongs_to_one_reply(page, app):
    first, script = begin(page, app)
    script.play(*steady_reply())
    expect(first).to_have_attribute("data-state", "done")
    second, _ = begin(page, app)
    expect(second.locator("dd")).to_have_text(["0.0 s", "–", "–", "0"])
    expect(metric(first, "tokens_per_second")).to_have_attribute("data-value", "10.0")
    page.get_by_role("link", name="New chat").click()
    expect(page.locator("[data-metric]")).to_have_count(0)


def test_shift_enter_breaks_the_line_and_enter_in_a_composition_does_not_send(page, app):
    box = message_box(page)
    box.press("Enter")
    box.press_sequentially("a")
    box.press("Shift+Enter")
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    box.press_sequentially("b")
    page.get_by_role("button", name="Send").dblclick(delay=100)
    assert app.next_script().request.messages[0].content == "a\nb"
    expect(page.get_by_role("button", name="Stop")).to_be_visible()


@pytest.mark.parametrize("how", ["Escape", "Stop"])
def test_stopping_keeps_the_text_and_the_next_draft(page, app, how):
    reply, script = begin(page, app)
    script.play(started(0), emission(10, "Part"))
    message_box(page).fill("Next")
    message_box(page).press("Enter")
    page.keyboard.press(how) if how == "Escape" else page.get_by_role("button", name=how).click()
    expect(reply).to_have_attribute("data-state", "stopped")
    expect(reply.locator("[data-text]")).to_have_text("Part")
    expect(message_box(page)).to_have_value("Next")


def test_html_from_the_user_or_the_model_stays_text(page, app):
    reply, script = begin(page, app, HOSTILE)
    script.play(started(0), emission(10, HOSTILE), finished(20, "error", HOSTILE))
    for place in (".message", "[data-text]", ".ending", "#chats a"):
        expect(page.locator(place)).to_contain_text(HOSTILE[:55])
    expect(page.locator("img, b")).to_have_count(0)
    expect(reply).to_have_attribute("data-state", "failed")


def test_markdown_grows_in_place_and_ends_as_a_reload_shows_it(page, app):
    reply, script = begin(page, app)
    script.play(started(0), emission(0, "First"))
    paragraph = reply.locator("[data-text] p").element_handle()
    pieces = [".\n\n1. a\n\n", "2", ". b\n\n| x |\n", "|-|\n| y |\n\n```\nco", "de\n```\n\nLast"]
    for number, piece in enumerate(pieces, 1):
        script.play(emission(100 * number, piece))
        expect(metric(reply, "tokens")).to_have_text(str(number + 1))
    growing = reply.locator("[data-text]").inner_text()
    script.play(finished(900))
    expect(reply).to_have_attribute("data-state", "done")
    assert paragraph.evaluate("node => node.isConnected")
    live = reply.locator("[data-text]").inner_html()
    page.reload()
    assert reply.locator("[data-text]").inner_text() == growing
    assert reply.locator("[data-text]").inner_html() == live


def test_a_refused_message_comes_back_to_the_box(page, app):
    _, script = begin(page, app, "Too long")
    script.play(finished(1, "error", "It does not fit.", refused=True))
    expect(page.get_by_role("alert")).to_have_text("It does not fit.")
    expect(message_box(page)).to_have_value("Too long")
    expect(page.locator("article")).to_have_count(0)


def test_only_the_starter_model_is_called_one(page):
    expect(page.get_by_text("starter model")).to_have_count(0)
    with scripted_app(is_starter_model=True) as app:
        page.goto(app.url)
        expect(page.locator(".welcome")).to_contain_text("--model")


def test_signing_in_leads_to_a_chat_that_works(page):
    with scripted_app(token="sesame") as app:
        page.goto(app.url)
        page.get_by_label("Token").fill("sesame")
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(f"{app.url}/")
        assert begin(page, app)[1].request.messages[0].content == "Hi"
    with scripted_app(token="changed", port=urlsplit(app.url).port):
        expect(page.get_by_label("Token")).to_be_visible()


def test_the_colours_follow_the_system(page):
    for scheme, colour in [("light", "rgb(252, 252, 250)"), ("dark", "rgb(21, 23, 26)")]:
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
