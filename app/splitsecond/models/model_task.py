"""A pull or a load that runs in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from splitsecond.errors import PlainError, RefusalError
from splitsecond.protocol.status import Loading, OnLoading

log = logging.getLogger(__name__)


class ModelTask:
    """A pull or a load. It outlives its request, and anyone may watch or cancel it."""

    def __init__(self, name: str, work: Callable[[OnLoading], Awaitable[None]]) -> None:
        self.name = name
        self.progress: Loading | None = Loading("Starting")  # It becomes None when the task ends.
        self.error: str | None = None
        self.has_reported = asyncio.Event()  # The first progress sets it, or else the end does.
        self._task = asyncio.create_task(self._run(work))
        self._task.add_done_callback(lambda _task: self._report(None))

    @property
    def has_succeeded(self) -> bool:
        return not (self.progress or self.error or self._task.cancelled())

    async def cancel(self) -> None:
        if not self._task.cancelling():  # A second cancellation would interrupt the cleanup.
            self._task.cancel()
        await asyncio.wait([self._task])

    async def outcome(self) -> None:
        """Wait for the task to end, and raise `RefusalError` unless it succeeded."""
        await asyncio.wait([self._task])
        if not self.has_succeeded:
            raise RefusalError(self.error or "It was cancelled.")

    def _report(self, progress: Loading | None) -> None:
        self.progress = progress
        self.has_reported.set()

    async def _run(self, work: Callable[[OnLoading], Awaitable[None]]) -> None:
        try:
            await work(self._report)
        except PlainError as error:
            self.error = str(error)
        except Exception as error:  # Whoever is watching must learn that the task has ended.
            self.error = f"It broke down: {error!r}."
            log.exception("Getting %s broke down.", self.name)
