"""Running a request that belongs to no conversation, and keeping its timeline."""

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable

from splitsecond.errors import PlainError
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.events import Event, Prompted
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Failed, Loading, Ready
from splitsecond.timeline.timeline import Timeline


async def once_ready(
    engine: Engine, show: Callable[[Loading], Awaitable[None]] | None = None
) -> Ready:
    async for status in engine.statuses():
        if isinstance(status, Ready):
            return status
        if isinstance(status, Failed):
            raise PlainError(status.error)
        if not isinstance(status, Loading):
            break
        if show:
            await show(status)
    raise PlainError("No model is running, and recordings cannot be measured.")


async def follow(
    engine: Engine, request: Request, timeline: Timeline, t0_ns: int
) -> AsyncIterator[Event]:
    """Gives each event once the timeline has it. A reader who leaves early ends the request."""
    try:
        async for event in engine.generate(dataclasses.replace(request, t0_ns=t0_ns)):
            if not isinstance(event, Prompted):
                timeline.add(event := dataclasses.replace(event, at_ns=event.at_ns - t0_ns))
                yield event
    finally:
        engine.cancel(request.id)


async def whole_reply(engine: Engine, request: Request, t0_ns: int) -> Timeline:
    timeline = Timeline()
    async for _ in follow(engine, request, timeline, t0_ns):
        pass
    return timeline
