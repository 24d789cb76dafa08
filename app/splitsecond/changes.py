"""Change notifications that never make the sender wait for a watcher."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")


class Changes:
    """Each watcher has a flag and no queue, so a slow watcher never builds a backlog."""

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
        """Yield what `read` returns now, and again after each change."""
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
