"""Telling watchers that something changed, without ever waiting for them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")


class Changes:
    """A watcher is a flag, not a queue: a slow one catches up in one go, and holds no backlog."""

    def __init__(self) -> None:
        self._flags: set[asyncio.Event] = set()

    def announce(self) -> None:
        for flag in self._flags:
            flag.set()

    @contextmanager
    def watch(self) -> Iterator[asyncio.Event]:
        flag = asyncio.Event()
        self._flags.add(flag)
        try:
            yield flag
        finally:
            self._flags.remove(flag)

    async def follow(self, read: Callable[[], T]) -> AsyncIterator[T]:
        """A value now, and after each change."""
        with self.watch() as changed:
            while True:
                yield read()
                await changed.wait()
                changed.clear()


async def is_set_within(flag: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await flag.wait()
    return flag.is_set()
