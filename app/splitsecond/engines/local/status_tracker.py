"""An engine's status, put together from where its model stands and what is under way."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace

from splitsecond.changes import Changes
from splitsecond.protocol.status import Failed, Loading, ModelState, OnLoading, Ready, Status


class StatusTracker:
    def __init__(self) -> None:
        self._settled: Loading | Ready | Failed = Loading("Starting")
        self._under_way: dict[object, Loading] = {}
        self._changes = Changes()

    @property
    def status(self) -> Status:
        """A model that has run stays ready while it wakes, or while another loads."""
        loading = next(reversed(self._under_way.values()), None)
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
        """What it is told shows until the block ends."""
        key = object()

        def show(loading: Loading) -> None:
            self._under_way[key] = loading
            self._changes.announce()

        try:
            yield show
        finally:
            if self._under_way.pop(key, None):
                self._changes.announce()
