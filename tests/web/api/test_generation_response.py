import asyncio
import logging
from select import select
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from harness.client import post
from harness.fakes.clock import ManualClock
from harness.fakes.scripted_engine import ScriptedEngine
from splitsecond.engines.fallback import FallbackEngine
from splitsecond.engines.replay import ReplayEngine
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.status import Failed
from splitsecond.recordings.reader import BUNDLED, read_library
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api import generation_response
from splitsecond.web.api.generation_response import GenerationResponse
from tests.support.api import calling
from tests.support.events import finished, prefilled, started


def test_every_choice_is_cancelled_when_recordings_take_over_from_a_failed_model():
    timelines = [Timeline() for _ in range(3)]
    send = AsyncMock()

    async def scenario():
        model = ScriptedEngine(ManualClock())
        engine = FallbackEngine(model, ReplayEngine(read_library(BUNDLED), system_clock))
        requests = [Request(f"r{n}", None, (Message("user", "Hi"),)) for n in range(3)]
        builder = SimpleNamespace(timelines=timelines, body=SimpleNamespace(stream=False))
        response = GenerationResponse(engine, requests, builder, 0)
        model.become(Failed("It cannot load."))
        for _ in requests:
            model.arrivals.get().events.put_nowait(finished(0, "error", "It cannot load."))
        await response({"type": "http", "path": "/v1/completions"}, asyncio.Future, send)

    asyncio.run(scenario())
    assert send.call_args_list[0].args[0]["status"] == 503
    assert [timeline.finished.finish for timeline in timelines] == ["cancelled"] * 3


@pytest.mark.parametrize(
    ("path", "fields", "keep_alive"),
    [
        ("/v1/chat/completions", {}, b": waiting"),
        ("/v1/messages", {"max_tokens": 9}, b"event: ping"),
        ("/v1/responses", {"messages": None, "input": "Hi"}, b"event: response.in_progress"),
    ],
)
def test_progress_that_is_not_streamed_does_not_put_off_the_keep_alive(
    app, monkeypatch, path, fields, keep_alive
):
    monkeypatch.setattr(generation_response, "KEEP_ALIVE_S", 0.05)
    received = b""
    with calling(app, path, stream=True, **fields) as (script, line):
        script.play(started(0, 5000))
        for n in range(5000):
            script.play(prefilled(n, 1, 1))
            if select([line], [], [], 0.002)[0]:
                received += line.recv(2**16)
            if received.count(keep_alive) >= 3:
                break
    assert received.count(keep_alive) >= 3


def test_a_request_that_never_reaches_the_engine_logs_a_line(app, caplog):
    with caplog.at_level(logging.INFO, "splitsecond"):
        post(f"{app.url}/v1/messages", b"secret")
        post(f"{app.url}/v1/secret", b"{}")
    assert caplog.messages == ["request refused route=/v1/messages status=400"]
