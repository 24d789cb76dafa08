import re
from unicodedata import normalize
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.client import chatting, get
from tests.support.scripted_app import scripted_app

SENTENCES = {
    "school": "내일 학교에서 만나요",
    "teacher": "수학 교사가 그 책을 Python으로 썼다",
    "mac": normalize("NFD", "국립도서관은 がっこう의 옆"),
    "rice": "ฉันกินข้าวแล้ว",
    "rare": "𠮷𠮷野家のｶﾀｶﾅﾒﾆｭｰ",
}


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
        for name, sentence in SENTENCES.items():
            with chatting(app.url, name) as chat:
                app.exchange(chat, "Hi", sentence)
        with chatting(app.url, "minutes") as chat:
            minutes = {
                "name": normalize("NFD", "회의록.txt"),
                "text": "가나 다라 " * 4000 + "예산안을",
            }
            app.exchange(chat, "Hi", "Yes", attachments=[minutes])
            chat.change(action="rename", conversation="minutes", title="제주도에서")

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


@pytest.mark.parametrize(
    ("typed", "chat", "shown"),
    [
        ("학교", "school", "내일 <mark>학교</mark>에서 만나요"),
        (normalize("NFD", "학교"), "school", "<mark>학교</mark>에서"),
        ('"내일 학교"', "school", "<mark>내일 학교</mark>에서"),
        ("만나 내일", "school", "<mark>내일</mark> 학교에서 <mark>만나</mark>요"),
        ("책", "teacher", "<mark>책</mark>을"),
        ("python", "teacher", "<mark>Python</mark>으로"),
        ("Python으로", "teacher", "<mark>Python으로</mark>"),
        ("도서관", "mac", "국립<mark>도서관</mark>은"),
        ("がっこう", "mac", "<mark>がっこう</mark>"),
        ("제주", "minutes", "제주도에서"),
        ("회의", "minutes", "<mark>회의</mark>록.txt"),
        ("예산", "minutes", "다라 <mark>예산</mark>안을"),
        ("ข้าว", "rice", "ฉันกิน<mark>ข้าว</mark>แล้ว"),
        ("𠮷野家 ﾒﾆｭｰ", "rare", "𠮷<mark>𠮷野家</mark>のｶﾀｶﾅ<mark>ﾒﾆｭｰ</mark>"),
    ],
)
def test_a_word_is_found_where_no_space_sets_it_apart(found, typed, chat, shown):
    html = found(typed)
    assert re.findall(r'href="/c/(\w+)', html) == [chat]
    assert shown in html


def test_a_hit_shows_its_words_as_text_and_leads_to_its_turn(found):
    html = found("does")
    assert "&lt;b&gt;<mark>does</mark>&lt;/b&gt;" in html
    assert 'href="/c/sky#turn-' in html


@pytest.mark.parametrize("typed", ["the zebra", '"naive zebra"', "again zebr"])
def test_a_long_text_shows_the_place_that_matches_best(found, typed):
    assert re.search("<mark>(naïve )?zebra</mark> grazes", found(typed))


@given(st.text(st.sampled_from("\"'*^:-+(){}\\\0 aNEARé東학\u0e49\U000ffffd_"), max_size=12))
def test_nothing_that_is_typed_is_syntax(found, typed):
    assert "<ul" in found(typed)
