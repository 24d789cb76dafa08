"""A model that is started for a few trial replies alone."""

import asyncio
from collections.abc import Sequence

from splitsecond.booth.config import Prompts
from splitsecond.chat.message_text import as_prompt
from splitsecond.errors import PlainError
from splitsecond.launcher import model_engine, running
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import Settings
from splitsecond.store.records import Attachment
from splitsecond.timeline.following import once_ready, whole_reply
from splitsecond.timeline.timeline import Timeline

TOKENS = 32
TIMEOUT_S = 300


async def trial_reply(settings: Settings, prompts: Prompts) -> Timeline:
    """To a quick question. Raises `PlainError` if it fails, or if a page would not fit."""
    log_path = settings.data_dir / "check.log"  # a server has the other
    try:
        async with running(model_engine(settings, log_path)) as engine, asyncio.timeout(TIMEOUT_S):
            return await _try(engine, prompts)
    except TimeoutError as error:
        raise PlainError(f"No reply came in {TIMEOUT_S} s. Try a smaller --model.") from error


class TooLongError(PlainError):
    pass


async def _try(engine: Engine, prompts: Prompts) -> Timeline:
    is_local = isinstance((await once_ready(engine)).model, ModelInfo)
    options = SamplingParams(max_tokens=TOKENS, ignore_eos=is_local or None)
    system = [Message("system", prompts.system)] if prompts.system.strip() else []
    timed = await _reply(engine, "quick", [*system, Message("user", prompts.quick[0])], options)
    for name, reading in (("long", prompts.long), ("race", prompts.race)):
        text = as_prompt(reading.question, (Attachment("Page", reading.page),))
        await _reply(engine, name, [*system, Message("user", text)], SamplingParams(max_tokens=1))
    return timed


async def _reply(
    engine: Engine, name: str, messages: Sequence[Message], options: SamplingParams
) -> Timeline:
    request = Request(name, "check", tuple(messages), options)
    timeline = await whole_reply(engine, request, system_clock())
    if (end := timeline.finished) and end.error:
        raise TooLongError(f"prompts.{name}: {end.error}") if end.refused else PlainError(end.error)
    return timeline
