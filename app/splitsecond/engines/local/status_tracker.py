"""An engine's status, which combines its model's state with any loading in progress."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace

from splitsecond.changes import Changes
from splitsecond.protocol.status import Failed, Loading, ModelState, OnLoading, Ready, Status


class StatusTracker:
    def __init__(self) -> None:
        self._settled: Loading | Ready | Failed = Loading("Starting")
        self._in_progress: dict[object, Loading] = {}
        self._changes = Changes()

    @property
    def status(self) -> Status:
        """Return the status. A model that has run stays `Ready` while it or another loads."""
        loading = next(reversed(self._in_progress.values()), None)
        if loading and isinstance(self._settled, Ready):
            return replace(self._settled, loading=loading)
        return loading or self._settled

    @property
    def state(self) -> ModelState | None:
        return self._settled.state if isinstance(self._settled, Ready) else None

    def statuses(self) -> AsyncIterator[Status]:
        return self._changes.follow(lambda: self.status)

    def settle(self, status: Loading | Ready | Failed) -> None:
        self._settled = status
        self._changes.announce()

    def unload(self, state: ModelState) -> None:
        if isinstance(self._settled, Ready):
            self.settle(replace(self._settled, state=state))

    @contextmanager
    def progress(self) -> Iterator[OnLoading]:
        """Yield a callback whose latest `Loading` shows in the status until the block ends."""
        key = object()

        def show(loading: Loading) -> None:
            self._in_progress[key] = loading
            self._changes.announce()

        try:
            yield show
        finally:
            if self._in_progress.pop(key, None):
                self._changes.announce()
