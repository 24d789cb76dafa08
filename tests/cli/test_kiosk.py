import asyncio
from functools import partial
from types import SimpleNamespace

import httpx2

from splitsecond.cli import kiosk


def test_a_pages_silence_counts_from_when_the_server_last_heard_it(monkeypatch):
    server = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"stand_silent_s": 2}))
    monkeypatch.setattr(httpx2, "AsyncClient", partial(httpx2.AsyncClient, transport=server))
    monkeypatch.setattr(kiosk, "time", SimpleNamespace(monotonic=lambda: 100))
    pulse = kiosk.Pulse("http://127.0.0.1/")
    assert asyncio.run(pulse.poll())
    assert pulse.has_seen_page(since_s=50)
    assert pulse.page_silence_s(since_s=50) == 2
