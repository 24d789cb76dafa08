"""Tests of what the page shows of the cache."""

import dataclasses

import pytest

from harness.client import get, post
from harness.fakes.scripted_engine import ScriptedCache
from splitsecond.protocol.status import Loading


@pytest.fixture
def cache(app):
    app.engine.cache = ScriptedCache()
    return app.engine.cache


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
