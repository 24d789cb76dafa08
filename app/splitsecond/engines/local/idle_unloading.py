"""Unloading a model that nobody uses."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from splitsecond.engines.local.engine import LocalEngine
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.status import Ready, Unloaded
from splitsecond.settings import IdleSettings

LOOKS = 10  # in the shortest wait
MAX_LOOK_S = 5


def due_state(idle_s: float, settings: IdleSettings) -> Unloaded | None:
    if settings.cold_after_s and idle_s >= settings.cold_after_s:
        return "cold"
    return "warm" if settings.warm_after_s and idle_s >= settings.warm_after_s else None


async def unload_when_idle(
    engine: LocalEngine, settings: IdleSettings, is_measuring: Callable[[], bool]
) -> None:
    """Until cancelled. Never during a run of the lab, whose next sample would include a load."""
    waits_s = filter(None, (settings.warm_after_s, settings.cold_after_s))
    look_s = min([MAX_LOOK_S, *(wait_s / LOOKS for wait_s in waits_s)])
    while True:
        await asyncio.sleep(look_s)
        status, due = engine.status, due_state(engine.idle_ns / NS_PER_S, settings)
        if not isinstance(status, Ready) or status.loading or is_measuring():
            continue
        if due and status.state not in (due, "cold"):
            with suppress(PlainError):  # it has just crashed
                await engine.unload(due)
