"""The chat and the booth in front of a server that tells little."""

import threading

import pytest
from playwright.sync_api import expect

from harness.browser import send
from harness.client import chatting, get, post
from splitsecond.booth.config import BoothConfig
from splitsecond.engines.remote.engine import RemoteEngine
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.recordings.reader import read_trace
from splitsecond.settings import Remote
from tests.support.pages import button, metric
from tests.support.scripted_app import scripted_app
from tests.support.upstream import DONE, HANG, Refusal, delta, plain_reply, upstream, usage

KEY = "sk-very-secret"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SPLITSECOND_REMOTE_KEY", KEY)
    with upstream() as server:
        yield server


def in_front_of(server, **settings):
    engine = RemoteEngine(Remote(server.url), SamplingParams(), system_clock)
    return scripted_app(engine=engine, clock=system_clock, **settings)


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


@pytest.mark.parametrize(
    "answer", [plain_reply("A", "b"), [delta(content="A")] * 2, []], ids=["whole", "cut", "none"]
)
def test_a_remote_reply_is_exported_imported_and_replayed_without_the_key(server, answer, tmp_path):
    server.answer = answer
    with in_front_of(server) as app, chatting(app.url, "far") as chat:
        trace, reply = chat.ask("Hi"), chat.reply_id
        for path in (
            "c/far",
            "export.md",
            "c/far/figures.csv",
            f"replies/{reply}/chrome.json",
            "parts/far/chart",
        ):
            assert KEY not in get(f"{app.url}/{path}").raise_for_status().text
        for view in ("chat", "inspector", "booth"):
            get(f"{app.url}/replay?trace={reply}&view={view}&at=99999").raise_for_status()
        (tmp_path / "trace.json").write_bytes(get(f"{app.url}/replies/{reply}.json").content)
        export = get(f"{app.url}/export.json").content
        assert not [file for file in app.folder.iterdir() if KEY.encode() in file.read_bytes()]
    assert read_trace(tmp_path / "trace.json").timeline.tokens == trace["metrics"]["tokens"]
    with scripted_app() as other:
        post(f"{other.url}/import", export).raise_for_status()
        assert get(f"{other.url}/replies/{reply}.json").json()["metrics"] == trace["metrics"]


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


def test_the_api_passes_on_a_servers_failure_and_its_wish_to_wait(server):
    with in_front_of(server) as app:
        server.answer = Refusal(429, "", {"Retry-After": "7"})
        busy = post(f"{app.url}/v1/completions", b'{"prompt": "a"}')
        assert (busy.status_code, busy.headers["retry-after"]) == (429, "7")
        server.answer = Refusal(500, "")
        assert post(f"{app.url}/v1/completions", b'{"prompt": "a"}').status_code == 502
