"""The exports and the API in front of a server that reports little."""

import pytest

from harness.client import chatting, get, post
from splitsecond.recordings.reader import read_trace
from tests.support.scripted_app import scripted_app
from tests.support.upstream import (
    KEY,
    Refusal,
    delta,
    in_front_of,
    plain_reply,
    upstream,
)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SPLITSECOND_REMOTE_KEY", KEY)
    with upstream() as server:
        yield server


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


def test_the_api_passes_on_a_servers_failure_and_its_wish_to_wait(server):
    with in_front_of(server) as app:
        server.answer = Refusal(429, "", {"Retry-After": "7"})
        busy = post(f"{app.url}/v1/completions", b'{"prompt": "a"}')
        assert (busy.status_code, busy.headers["retry-after"]) == (429, "7")
        server.answer = Refusal(500, "")
        assert post(f"{app.url}/v1/completions", b'{"prompt": "a"}').status_code == 502
