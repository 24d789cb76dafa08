"""One timed reply from a model that is started for it alone."""

import asyncio
import dataclasses

from splitsecond import main
from splitsecond.booth import prepared
from splitsecond.errors import PlainError
from splitsecond.metrics.timeline import Timeline
from splitsecond.protocol import Engine, Message, Options, Prompted, Ready, Request, system_clock
from splitsecond.settings import Settings

TOKENS = 32
PATIENCE_S = 300


async def trial_reply(settings: Settings) -> Timeline:
    engine = main.local_engine(settings, settings.data_dir / "check.log")  # a server has the other
    jobs = [asyncio.create_task(engine.run()), replying := asyncio.create_task(_reply(engine))]
    try:
        done, _ = await asyncio.wait(jobs, timeout=PATIENCE_S, return_when=asyncio.FIRST_COMPLETED)
        if not done:
            raise PlainError(f"No reply came in {PATIENCE_S} s. Choose a smaller --model.")
        await done.pop()
        return await replying
    finally:
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)


async def _reply(engine: Engine) -> Timeline:
    async for status in engine.statuses():
        if isinstance(status, Ready):
            break
    options = Options(max_tokens=TOKENS, ignore_eos=True)
    request = Request("check", "check", (Message("user", prepared.QUICK[0]),), options)
    timeline, t0_ns = Timeline(), system_clock()
    async for event in engine.generate(request):
        if not isinstance(event, Prompted):
            timeline.add(dataclasses.replace(event, at_ns=event.at_ns - t0_ns))
    if timeline.finished and timeline.finished.error:
        raise PlainError(timeline.finished.error)
    return timeline
