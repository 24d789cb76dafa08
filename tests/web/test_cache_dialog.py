"""What the page shows of the cache."""

import dataclasses

import pytest
from playwright.sync_api import expect

from harness.client import get, post
from splitsecond.protocol.status import Loading
from tests.support.access import assert_usable
from tests.support.events import emission, finished, prefilled, started
from tests.support.pages import begin, button
from tests.support.scripted_app import ScriptedCache


@pytest.fixture
def cache(app):
    app.engine.cache = ScriptedCache()
    return app.engine.cache


def test_it_shows_hits_and_holdings_and_clears(page, app, cache):
    page.goto(app.url)
    for reused in (0, 50, 90):
        reply, script = begin(page, app)
        reading = [started(0, reused=reused), prefilled(4, 100 - reused, 4)]
        script.play(*reading, emission(5), finished(9))
        expect(reply).to_have_attribute("data-state", "done")
    button(page, "Cache").click()
    expect(page.locator(".tally dd")).to_have_text(["2", "1", "67%"])
    held = page.locator("[data-store] td:last-child")
    expect(held).to_have_text(
        ["66.0 MB, 3,000 of 8,192 tokens", "120.0 MB of 512.0 MB", "700.0 MB of 2,048.0 MB"]
    )
    page.set_viewport_size({"width": 320, "height": 640})
    assert_usable(page)
    button(page, "Clear the cache").click()
    expect(held).to_have_text(
        ["0.0 MB, 0 of 8,192 tokens", "0.0 MB of 512.0 MB", "0.0 MB of 2,048.0 MB"]
    )
    expect(button(page, "Clear the cache")).to_be_focused()


@pytest.mark.parametrize(
    ("mode", "pays", "said"),
    [
        ("auto", None, "too early"),
        ("auto", True, "Parking pays"),
        ("auto", False, "is paused"),
        ("shadow", False, "goes on"),
    ],
)
def test_it_says_whether_parking_pays_where_that_is_weighed(app, cache, mode, pays, said):
    assert "Parking" not in get(f"{app.url}/parts/cache").text
    cache.held = dataclasses.replace(cache.held, mode=mode, parking_pays=pays, disk=None)
    html = get(f"{app.url}/parts/cache").text
    assert said in html
    assert "on disk" not in html


def test_a_loading_model_is_not_asked(app, cache):
    app.engine.status = Loading("Loading the model")
    cache.usage = cache.clear = None
    assert "Misses" in get(f"{app.url}/parts/cache").text
    assert post(f"{app.url}/parts/cache", b"").status_code == 503


def test_without_a_cache_there_is_no_dialog_and_no_switch(app):
    page = get(app.url).text
    assert "/parts/cache" not in page
    assert 'id="read-ahead"' not in page
    assert get(f"{app.url}/parts/cache").status_code == 404
