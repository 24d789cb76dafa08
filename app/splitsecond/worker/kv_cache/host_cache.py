"""States that are parked in memory, within a budget. Saved conversations overflow to disk."""

from splitsecond.protocol.cache import TierUsage
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix, OffloadedState
from splitsecond.worker.kv_cache.disk_cache import DiskCache

# Both are compared with every prompt, which must stay a small part of a millisecond.
MAX_SNAPSHOTS = MAX_LOST = 128


class HostCache:
    def __init__(self, budget_bytes: int, disk: DiskCache | None = None) -> None:
        self.budget_bytes = budget_bytes
        self.disk = disk
        self.snapshots: dict[str, OffloadedState] = {}  # by key, the oldest first
        # The tokens alone of states that were dropped, so that a return to one is noticed.
        self.lost: dict[str, CachedPrefix] = {}

    def put(self, snapshot: OffloadedState) -> None:
        self.lost.pop(snapshot.key, None)
        self.snapshots.pop(snapshot.key, None)
        if snapshot.size > self.budget_bytes:
            self._put_away(snapshot)
            return
        self.snapshots[snapshot.key] = snapshot
        while self._bytes > self.budget_bytes or len(self.snapshots) > MAX_SNAPSHOTS:
            self._put_away(self.snapshots.pop(next(iter(self.snapshots))))

    def _put_away(self, snapshot: OffloadedState) -> None:
        if self.disk and snapshot.may_persist:
            self.disk.put(snapshot)
        self.note_loss(snapshot)

    def note_loss(self, holding: CachedPrefix) -> None:
        self.lost.pop(holding.key, None)
        self.lost[holding.key] = CachedPrefix(
            key=holding.key,
            conversation=holding.conversation,
            tokens=list(holding.tokens),
            prompt_length=holding.prompt_length,
        )
        if len(self.lost) > MAX_LOST:
            del self.lost[next(iter(self.lost))]

    def forget(self, conversation: str) -> None:
        self.snapshots.pop(conversation, None)
        self.lost.pop(conversation, None)
        if self.disk:
            self.disk.forget(conversation)

    def clear(self) -> None:
        self.snapshots.clear()
        self.lost.clear()
        if self.disk:
            self.disk.forget()

    def holdings(self) -> TierUsage:
        return TierUsage(len(self.snapshots), self._bytes, self.budget_bytes)

    @property
    def _bytes(self) -> int:
        return sum(snapshot.size for snapshot in self.snapshots.values())
