"""Recordings as an engine, alone and in place of a model that cannot run."""

import asyncio

import pytest

from harness.fakes.clock import ManualClock
from harness.fakes.engine import MODEL
from harness.fakes.scripted_engine import ScriptedEngine
from splitsecond.booth import demo
from splitsecond.booth.config import Prompts
from splitsecond.chat.message_text import as_prompt
from splitsecond.engines.fallback import MAX_FAILURES, FallbackEngine
from splitsecond.engines.replay import ReplayEngine
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Failed, Loading, Ready, Replaying
from splitsecond.recordings.reader import read_library
from tests.support.events import finished

LIBRARY = read_library()
PROMPTS = Prompts()


def request(text="Hi", options=SamplingParams()):
    return Request("r", "c", (Message("user", text),), options)


def hurried():
    """Return an engine whose clock reads 0 at a request, and is then past every event."""
    readings = iter([0])
    return ReplayEngine(LIBRARY, lambda: next(readings, 10**15))


async def events_of(engine, asked):
    return [event async for event in engine.submit(asked) if event.kind != "prompted"]


@pytest.mark.parametrize(
    ("cue", "name"),
    [
        (demo.DemoPrompt("talk", " why is the SKY blue?"), "sky"),
        (demo.long_page(PROMPTS, reuse=False), "bees"),
        (demo.long_page(PROMPTS, reuse=True), "bees-cached"),
        *zip(demo.racers(PROMPTS), ("race-batched", "race-one-by-one"), strict=True),
    ],
)
def test_the_recording_most_like_the_request_plays_with_its_own_stamps(cue, name):
    asked = request(as_prompt(cue.message, cue.attachments), cue.options)
    assert asyncio.run(events_of(hurried(), asked)) == LIBRARY[name].timeline.events


def test_a_replay_can_be_stopped():
    async def run():
        engine = ReplayEngine(LIBRARY, ManualClock())
        events = engine.submit(request())
        assert (await anext(events)).kind == "replayed"
        engine.cancel("r")
        return [event async for event in events]

    assert [event.finish for event in asyncio.run(run())] == ["cancelled"]


def with_fallback(test):
    async def run():
        model = ScriptedEngine(ManualClock())
        engine = FallbackEngine(model, hurried(), retry_after_s=0.05)
        following = asyncio.create_task(engine.follow_model())
        await test(model, engine)
        following.cancel()

    asyncio.run(run())


async def failing(model, engine, status=None):
    asking = asyncio.create_task(events_of(engine, request()))
    await asyncio.sleep(0)
    if status:
        model.become(status)
    model.arrivals.get_nowait().play(finished(1, "error", "It broke."))
    return await asking


def test_replays_stand_in_from_a_failed_start_until_the_model_is_ready():
    async def test(model, engine):
        waited = await failing(model, engine, Failed("No such file."))
        assert (waited[0].kind, waited[-1].finish) == ("replayed", "stop")
        for status, expected in [(Loading("Trying again"), Replaying()), (Ready(MODEL),) * 2]:
            model.become(status)
            await asyncio.sleep(0)
            assert engine.status == expected

    with_fallback(test)


def test_a_model_that_fails_every_reply_is_rested_and_then_tried_again():
    async def test(model, engine):
        for _ in range(MAX_FAILURES):
            assert engine.status == Ready(MODEL)
            assert (await failing(model, engine))[-1].finish == "error"
        statuses = engine.statuses()
        assert [await anext(statuses), await anext(statuses)] == [Replaying(), Ready(MODEL)]
        await statuses.aclose()

    with_fallback(test)
