import re
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.client import chatting, get
from tests.support.scripted_app import scripted_app


@pytest.fixture(scope="module")
def found():
    with scripted_app() as app:
        with chatting(app.url, "sky") as chat:
            app.exchange(chat, "Why is the sky blue?", "Rayleigh scattering <b>does</b> it.")
            chat.change(action="rename", conversation="sky", title="Optics homework")
        with chatting(app.url, "cafe") as chat:
            menu = {"name": "menu.txt", "text": "Blue cheese"}
            app.exchange(chat, "Is this café good?", "東京タワーの近くです", attachments=[menu])
        with chatting(app.url, "long") as chat:
            filler = "the same again " * 2000
            app.exchange(chat, "Read this", f"{filler}the naïve zebra grazes, {filler}")

        def search(typed):
            return get(f"{app.url}/parts/search?{urlencode({'q': typed})}").raise_for_status().text

        yield search


@pytest.mark.parametrize(
    ("typed", "chats"),
    [
        ("rayleigh", ["sky"]),
        ("scatt", ["sky"]),
        ("homework", ["sky"]),
        ("BLUE", ["cafe", "sky"]),
        ("blue cheese", ["cafe"]),
        ('"sky blue"', ["sky"]),
        ('"blue sky"', []),
        ("cafe", ["cafe"]),
        ("タワー", ["cafe"]),
        ("sky OR cheese", []),
        ("sky?*(", ["sky"]),
    ],
)
def test_titles_messages_attachments_and_answers_are_found_latest_first(found, typed, chats):
    assert re.findall(r'href="/c/(\w+)', found(typed)) == chats


def test_a_hit_shows_its_words_as_text_and_leads_to_its_turn(found):
    html = found("does")
    assert "&lt;b&gt;<mark>does</mark>&lt;/b&gt;" in html
    assert 'href="/c/sky#turn-' in html


@pytest.mark.parametrize("typed", ["the zebra", '"naive zebra"', "again zebr"])
def test_a_long_text_shows_the_place_that_matches_best(found, typed):
    assert re.search("<mark>(naïve )?zebra</mark> grazes", found(typed))


@given(st.text(st.sampled_from("\"'*^:-+(){}\\\0 aNEARé東_"), max_size=12))
def test_nothing_that_is_typed_is_syntax(found, typed):
    assert "<ul" in found(typed)
