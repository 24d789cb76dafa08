import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

from harness.fakes.clock import ManualClock
from harness.fakes.scripted_engine import ScriptedEngine
from splitsecond.engines.fallback import FallbackEngine
from splitsecond.engines.replay import ReplayEngine
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.status import Failed
from splitsecond.recordings.reader import BUNDLED, read_library
from splitsecond.timeline.timeline import Timeline
from splitsecond.web.api.completion_response import CompletionResponse
from tests.support.events import finished


def test_every_choice_is_cancelled_when_recordings_take_over_from_a_failed_model():
    timelines = [Timeline() for _ in range(3)]
    send = AsyncMock()

    async def scenario():
        model = ScriptedEngine(ManualClock())
        engine = FallbackEngine(model, ReplayEngine(read_library(BUNDLED), system_clock))
        requests = [Request(f"r{n}", None, (Message("user", "Hi"),)) for n in range(3)]
        builder = SimpleNamespace(timelines=timelines, body=SimpleNamespace(stream=False))
        response = CompletionResponse(engine, requests, builder, 0)
        model.become(Failed("It cannot load."))
        for _ in requests:
            model.arrivals.get().events.put_nowait(finished(0, "error", "It cannot load."))
        await response({"type": "http", "path": "/v1/completions"}, asyncio.Future, send)

    asyncio.run(scenario())
    assert send.call_args_list[0].args[0]["status"] == 503
    assert [timeline.finished.finish for timeline in timelines] == ["cancelled"] * 3
