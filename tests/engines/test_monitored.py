"""A request is open from `submit` until it ends or its stream is abandoned."""

import asyncio
from datetime import datetime

import pytest

from harness.fakes.clock import T0, ManualClock
from harness.fakes.scripted_engine import ScriptedEngine
from splitsecond.engines.fallback import FallbackEngine
from splitsecond.engines.monitored import MonitoredEngine
from splitsecond.engines.replay import ReplayEngine
from splitsecond.metrics.monitor import Monitor
from splitsecond.protocol.request import Request
from splitsecond.request_log.log import RequestLog
from splitsecond.timeline.following import run_request
from splitsecond.timeline.timeline import Timeline
from tests.support.scripted_app import LIBRARY

REQUEST = Request("r", None, ())


async def read(events):
    return [event async for event in events]


async def closed_unread(engine):
    engine.submit(REQUEST).close()


async def cancelled_while_followed(engine):
    reader = asyncio.create_task(read(run_request(engine, REQUEST, Timeline(), T0)))
    await asyncio.sleep(0)
    reader.cancel()


async def cancelled_while_waiting(engine):
    reader = asyncio.create_task(read(engine.submit(REQUEST)))
    await asyncio.sleep(0)
    reader.cancel()


def run(scenario):
    """Return the ids that the model was told to cancel, and the monitor."""

    async def main():
        clock = ManualClock()
        model, monitor = ScriptedEngine(clock), Monitor()
        fallback = FallbackEngine(model, ReplayEngine(LIBRARY, clock))
        await scenario(MonitoredEngine(fallback, monitor, RequestLog(datetime.now), clock))
        for _ in range(5):
            await asyncio.sleep(0)
        return model.cancelled, monitor

    return asyncio.run(main())


@pytest.mark.parametrize(
    "abandon",
    [closed_unread, cancelled_while_followed, cancelled_while_waiting],
)
def test_an_abandoned_stream_cancels_its_request_and_frees_its_place(abandon):
    cancelled, monitor = run(abandon)
    assert set(cancelled) == {"r"}
    assert (monitor.begun, monitor.ended) == (1, 1)


def test_a_request_is_counted_and_can_be_cancelled_before_it_is_read():
    async def scenario(engine):
        events = engine.submit(REQUEST)
        assert engine.monitor.waiting == 1
        engine.cancel("r")
        assert [event.finish for event in await read(events)] == ["cancelled"]

    cancelled, monitor = run(scenario)
    assert (cancelled, monitor.ended) == (["r"], 1)


def test_closing_a_finished_stream_leaves_a_later_request_with_its_id_alone():
    async def scenario(engine):
        first = engine.submit(REQUEST)
        engine.cancel("r")
        assert (await anext(first)).kind == "finished"
        engine.submit(REQUEST)
        first.close()

    cancelled, monitor = run(scenario)
    assert (cancelled, monitor.waiting) == (["r"], 1)
