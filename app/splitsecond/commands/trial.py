"""A model that is started for a few trial replies alone."""

import asyncio
import dataclasses
from collections.abc import Sequence

from splitsecond import main
from splitsecond.booth.config import Prompts
from splitsecond.chat.wording import as_prompt
from splitsecond.errors import PlainError
from splitsecond.metrics.timeline import Timeline
from splitsecond.protocol import Engine, Message, Options, Prompted, Ready, Request, system_clock
from splitsecond.settings import Settings
from splitsecond.store.records import Attachment

TOKENS = 32
PATIENCE_S = 300


async def trial_reply(settings: Settings, prompts: Prompts) -> Timeline:
    """To a quick question. Raises `PlainError` if it fails, or if a page would not fit."""
    engine = main.local_engine(settings, settings.data_dir / "check.log")  # a server has the other
    trying = asyncio.create_task(_try(engine, prompts))
    jobs = [asyncio.create_task(engine.run()), trying]
    try:
        done, _ = await asyncio.wait(jobs, timeout=PATIENCE_S, return_when=asyncio.FIRST_COMPLETED)
        if not done:
            raise PlainError(f"No reply came in {PATIENCE_S} s.")
        await done.pop()
        return await trying
    finally:
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)


class TooLongError(PlainError):
    pass


async def _try(engine: Engine, prompts: Prompts) -> Timeline:
    async for status in engine.statuses():
        if isinstance(status, Ready):
            break
    system = [Message("system", prompts.system)] if prompts.system.strip() else []
    timed = await _reply(engine, "quick", [*system, Message("user", prompts.quick[0])], TOKENS)
    for name, reading in (("long", prompts.long), ("race", prompts.race)):
        text = as_prompt(reading.question, (Attachment("Page", reading.page),))
        await _reply(engine, name, [*system, Message("user", text)], 1)
    return timed


async def _reply(engine: Engine, name: str, messages: Sequence[Message], tokens: int) -> Timeline:
    request = Request(name, "check", tuple(messages), Options(max_tokens=tokens, ignore_eos=True))
    timeline, t0_ns = Timeline(), system_clock()
    async for event in engine.generate(request):
        if not isinstance(event, Prompted):
            timeline.add(dataclasses.replace(event, at_ns=event.at_ns - t0_ns))
    if (end := timeline.finished) and end.error:
        raise TooLongError(f"prompts.{name}: {end.error}") if end.refused else PlainError(end.error)
    return timeline
