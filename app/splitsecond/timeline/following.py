"""Helpers that run a request outside any conversation, and keep its timeline."""

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing

from splitsecond.errors import PlainError
from splitsecond.protocol.engine import Engine, EventStream
from splitsecond.protocol.events import Event, Generated, Prompted
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Failed, Loading, Ready
from splitsecond.timeline.timeline import Timeline


async def once_ready(
    engine: Engine, on_loading: Callable[[Loading], Awaitable[None]] | None = None
) -> Ready:
    async for status in engine.statuses():
        if isinstance(status, Ready):
            return status
        if isinstance(status, Failed):
            raise PlainError(status.error)
        if not isinstance(status, Loading):
            break
        if on_loading:
            await on_loading(status)
    raise PlainError("No model is running, and recordings cannot be measured.")


async def follow(events: EventStream, timeline: Timeline, t0_ns: int) -> AsyncIterator[Event]:
    """Add each event to the timeline, with its time counted from t0, and then yield it."""
    async for event in events:
        if not isinstance(event, Prompted | Generated):
            relative = dataclasses.replace(event, at_ns=event.at_ns - t0_ns)
            timeline.add(relative)
            yield relative


async def run_request(
    engine: Engine, request: Request, timeline: Timeline, t0_ns: int
) -> AsyncIterator[Event]:
    """Submit the request and follow it. Leaving early cancels it."""
    with closing(engine.submit(dataclasses.replace(request, t0_ns=t0_ns))) as events:
        async for event in follow(events, timeline, t0_ns):
            yield event


async def whole_reply(engine: Engine, request: Request, t0_ns: int) -> Timeline:
    timeline = Timeline()
    async for _ in run_request(engine, request, timeline, t0_ns):
        pass
    return timeline
