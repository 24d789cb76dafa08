"""The replay page shows a recording as it was at each instant, whether frozen or playing."""

import pytest
from playwright.sync_api import expect

from harness.client import chatting
from tests.support.events import emission, finished, prefilled, queued, started, steady_reply
from tests.support.pages import assert_usable, begin, button, markup_of, metric


def stored(app, *events, reply="r", message="Hi"):
    with chatting(app.url) as chat:
        chat.request(action="send", message=message, id=reply)
        app.next_script().play(*events)
        chat.finish()


def values(reply):
    keys = ("ttft_ms", "decode_ms", "tokens_per_second", "tokens")
    return [metric(reply, key).get_attribute("data-value") for key in keys]


@pytest.mark.parametrize("view", ["chat", "inspector", "booth"])
@pytest.mark.parametrize(
    ("at", "state", "figures"),
    [
        (0, "queued", [None, None, None, "0"]),
        (1999.9, "prefill", [None, None, None, "0"]),
        (2000, "decoding", ["2000.0", "0.0", None, "1"]),
        (2550, "decoding", ["2000.0", "500.0", "10.0", "6"]),
        (1e9, "done", ["2000.0", "1000.0", "10.0", "11"]),
    ],
)
def test_a_frozen_page_knows_nothing_of_what_comes_later(page, app, view, at, state, figures):
    stored(app, queued(0, 1), started(300), prefilled(1000, 100, 700), *steady_reply()[2:])
    page.goto(f"{app.url}/replay?trace=r&at={at}&view={view}")
    assert page.locator("article").get_attribute("data-state") == state
    assert [v and float(v) for v in values(page.locator("article"))] == [
        v and float(v) for v in figures
    ]
    assert ("w10" in page.content()) == (state == "done")
    assert page.locator("script").count() == 0
    expect(page.locator(".replay-mark")).to_be_in_viewport()


def test_a_finished_reply_and_its_replay_have_the_same_markup(page, app, opened):
    reply, script = begin(page, app)
    pieces = ["<think>Hm.", "</think># A\n\n- b", "\n- `c`\n\n```py\nx", " = 1\n```\n\n$x^2$"]
    script.play(started(0), prefilled(90, 100, 90))
    for n, piece in enumerate(pieces, 1):
        script.play(emission(100 * n, piece))
        expect(metric(reply, "tokens")).to_have_text(str(n))
    script.play(finished(500))
    expect(reply).to_contain_text("On screen after")
    expect(reply).to_have_attribute("data-state", "done")
    expect(reply.locator("math")).to_be_visible()
    live = markup_of(reply)
    page.goto(f"{app.url}/replay?trace={script.request.id}&at=1e9")
    assert markup_of(page.locator("article")) == live


def is_playing_from_one_second(frame):
    return '"at_ms":1000.0,"is_playing":true' in frame


def test_the_scrubber_and_the_speed_set_the_servers_clock(page, app):
    stored(app, *steady_reply())
    with page.expect_websocket() as socket:
        page.goto(f"{app.url}/replay?trace=r")
    reply, scrubber = page.locator("article"), page.get_by_role("slider", name="Time")
    scrubber.fill("2500")
    expect(metric(reply, "tokens")).to_have_text("6")
    frozen = page.get_by_role("link", name="Freeze this instant").get_attribute("href")
    scrubbed = markup_of(reply)
    scrubber.fill("1000")
    expect(reply).to_have_attribute("data-state", "prefill")
    assert_usable(page)

    page.get_by_label("Speed").select_option("4×")
    with socket.value.expect_event("framereceived", is_playing_from_one_second):
        button(page, "Play").click()
    app.clock.advance(300)
    expect(page.locator("#position")).to_have_text("2.20 of 3.10 s")
    expect(metric(reply, "tokens")).to_have_text("3")
    app.clock.advance(1000)
    expect(reply).to_have_attribute("data-state", "done")
    expect(button(page, "Play")).to_be_visible()
    page.goto(frozen)
    assert markup_of(reply) == scrubbed


def test_a_stored_reply_is_replayed_from_the_inspector_and_raced(page, app, opened):
    stored(app, started(0), emission(500, "Quick"), finished(500), reply="other", message="Other")
    reply, script = begin(page, app)
    script.play(*steady_reply())
    button(reply, "Details").click()
    page.get_by_role("link", name="Replay or race").click()
    page.wait_for_url("**/replay?*")  # This also waits for the page's scripts.
    page.get_by_label("Race against").select_option("other")
    expect(page.locator("article")).to_have_count(2)
    page.wait_for_load_state()
    page.get_by_role("slider", name="Time").fill("1000")
    expect(page.locator("[data-text]")).to_have_text(["", "Quick"])
    expect(page.locator(".replay-mark")).to_have_count(2)


def test_details_are_those_of_the_lane_that_was_asked(page, app):
    page.goto(f"{app.url}/replay?trace=bees&against=python#at=60000&paused")
    page.get_by_label("Speed").select_option("4×")
    button(page.get_by_role("region", name="Reply 2"), "Details").click()
    expect(page.locator("#inspector")).to_contain_text("leap year")
    expect(page.get_by_label("Speed")).to_have_value("4")


def test_the_theme_overrides_the_browsers(page, app):
    page.emulate_media(color_scheme="light")
    page.goto(f"{app.url}/replay?at=0&theme=dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 23, 26)")
