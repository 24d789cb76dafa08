"""The unloading of a model that has been idle."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from splitsecond.engines.local.engine import LocalEngine
from splitsecond.errors import PlainError
from splitsecond.protocol.quantities import NS_PER_S
from splitsecond.protocol.status import Ready, Unloaded
from splitsecond.settings import IdleSettings

CHECKS_PER_TIMEOUT = 10
MAX_INTERVAL_S = 5


def _due_state(idle_s: float, settings: IdleSettings) -> Unloaded | None:
    if settings.cold_after_s and idle_s >= settings.cold_after_s:
        return "cold"
    return "warm" if settings.warm_after_s and idle_s >= settings.warm_after_s else None


async def unload_when_idle(
    engine: LocalEngine, settings: IdleSettings, is_measuring: Callable[[], bool]
) -> None:
    """Run until cancelled. Never unload during a lab run, whose next sample would time a load."""
    timeouts_s = filter(None, (settings.warm_after_s, settings.cold_after_s))
    interval_s = min(MAX_INTERVAL_S, min(timeouts_s, default=math.inf) / CHECKS_PER_TIMEOUT)
    while True:
        await asyncio.sleep(interval_s)
        status = engine.status
        due = _due_state(engine.idle_ns / NS_PER_S, settings)
        if not isinstance(status, Ready) or status.loading or is_measuring():
            continue
        if due and status.state not in (due, "cold"):
            with suppress(PlainError):  # The worker may have just crashed.
                await engine.unload(due)
