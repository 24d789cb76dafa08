"""Unsent messages that are read ahead, as a socket client offers them."""

import csv
import io
import logging

import pytest

from harness.client import chatting, get
from harness.fakes.scripted_engine import ScriptedCache
from harness.server import wait_for
from splitsecond.booth.config import BoothConfig
from splitsecond.lab.runner import LabRunner
from splitsecond.protocol.request import Message
from splitsecond.protocol.status import Loading
from tests.support.events import emission, finished, started
from tests.support.scripted_app import scripted_app

NOTES = [{"name": "notes.txt", "text": "Bees dance."}]


@pytest.fixture
def cache(app):
    app.engine.cache = ScriptedCache()
    return app.engine.cache


@pytest.fixture
def chat(app, cache):
    with chatting(app.url, "c") as chat:
        chat.change(action="configure", system="Be brief.", options={"top_k": 3})
        app.exchange(chat, "q1", "a1", id="t1")
        app.exchange(chat, "q2", "a2", id="t2")
        app.exchange(chat, "q3", "a3", id="t3", leave_out=1)
        yield chat


def offer(chat, message, **fields):
    """Offer a message and wait until it is handled. Fail on any refusal but the marker's."""
    chat.act(action="draft", message=message, **fields)
    chat.act(action="marker")
    assert chat.receipt("refused")["action"] == "marker"


@pytest.mark.parametrize("fields", [{}, {"attachments": NOTES}, {"instead_of": "t2"}])
def test_an_unsent_message_is_the_request_that_sending_it_makes(app, chat, cache, fields):
    offer(chat, "Why?", **fields)
    [ahead], sent = cache.read_ahead_requests, app.exchange(chat, "Why?", "So.", **fields).request
    for name in ("conversation", "messages", "options", "may_persist"):
        assert getattr(ahead, name) == getattr(sent, name)
    assert sent.may_persist


def test_an_unsent_message_may_be_empty_and_attachments_are_given_once(chat, cache):
    offer(chat, "", attachments=NOTES)
    offer(chat, "Why?")
    offer(chat, "", attachments=[])
    notes = "notes.txt:\n```\nBees dance.\n```"
    said = [Message("user", text) for text in (notes, f"{notes}\n\nWhy?", "")]
    assert [request.messages[-1] for request in cache.read_ahead_requests] == said


def test_an_unsent_message_is_neither_stored_nor_logged(app, cache, caplog):
    caplog.set_level(logging.DEBUG, "splitsecond")
    with chatting(app.url, "new") as chat:
        offer(chat, "xylophone")
        assert not cache.read_ahead_requests[0].may_persist
        assert get(f"{app.url}/c/new").status_code == 404
        app.exchange(chat, "Hi", "Hello")
    assert "xylophone" not in caplog.text
    assert not any(b"xylophone" in path.read_bytes() for path in app.folder.glob("history*"))


def test_a_bad_unsent_message_is_passed_over_in_silence(chat, cache):
    offer(chat, 5)
    offer(chat, "x" * 1_000_001)
    offer(chat, "Why?", instead_of="nothing")
    assert cache.read_ahead_requests == []


def test_none_is_read_during_a_reply_or_a_lab_run(app, chat, cache, monkeypatch):
    chat.send("q4")
    offer(chat, "During a reply")
    app.next_script().answer("a4")
    chat.finish()
    with monkeypatch.context() as lab:
        lab.setattr(LabRunner, "progress", property(lambda _: Loading("Measuring")))
        offer(chat, "During a run")
    offer(chat, "After")
    assert [request.messages[-1].content for request in cache.read_ahead_requests] == ["After"]


@pytest.mark.parametrize(("booth", "reads_ahead"), [(BoothConfig(), True), (None, False)])
def test_none_is_read_in_a_booth_or_where_the_engine_declines(booth, reads_ahead):
    operator = {"Authorization": "Bearer sesame"}
    with scripted_app(booth=booth, token="sesame") as app:
        app.engine.cache = ScriptedCache(reads_ahead=reads_ahead)
        with chatting(app.url, headers=operator) as chat:
            offer(chat, "Hi")
        page = get(f"{app.url}/", operator).text
    assert app.engine.cache.read_ahead_requests == []
    assert 'id="attach"' in page
    assert 'id="read-ahead"' not in page


def test_an_unsent_message_goes_with_its_own_socket(app, chat, cache):
    with chatting(app.url, "c") as other:
        other.act(action="drop_draft")
        offer(other, "Hi")
        assert cache.dropped == []
    assert wait_for(lambda: cache.dropped) == ["c"]


def test_the_table_and_the_log_disclose_what_was_read_ahead(app, chat, caplog):
    caplog.set_level(logging.INFO, "splitsecond")
    chat.send("q4")
    app.next_script().play(started(0, reused=20, read_ahead_tokens=80), emission(5), finished(9))
    chat.finish()
    assert "reused_tokens=20 read_ahead_tokens=80 computed_tokens=0" in caplog.text
    *_, row = csv.DictReader(io.StringIO(get(f"{app.url}/c/c/figures.csv").text))
    assert (row["read_ahead_tokens"], row["prompt_tokens"]) == ("80", "100")
