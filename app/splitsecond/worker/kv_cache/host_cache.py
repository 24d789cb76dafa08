"""Offloaded states in host memory, within a budget. Saved conversations overflow to disk."""

from splitsecond.protocol.cache import TierUsage
from splitsecond.worker.kv_cache.agent_chats import AgentChats
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix, OffloadedState
from splitsecond.worker.kv_cache.checkpoints import thin_out
from splitsecond.worker.kv_cache.disk_cache import DiskCache

# Every prompt is compared with all kept and evicted states, in a small part of a millisecond.
MAX_STATES = MAX_LOST = 128


class HostCache:
    def __init__(self, budget_bytes: int, disk: DiskCache | None = None) -> None:
        self.budget_bytes = budget_bytes
        self.disk = disk
        self.agent_chats = AgentChats()  # The KV cache spares these too.
        self.states: dict[str, OffloadedState] = {}  # The oldest comes first.
        # The tokens of evicted states are kept, so that a return to such a chat is noticed.
        self.lost: dict[str, CachedPrefix] = {}

    def put(self, offloaded: OffloadedState) -> None:
        self.lost.pop(offloaded.key, None)
        self.states.pop(offloaded.key, None)
        if offloaded in self.agent_chats:  # Fewer checkpoints are better than no state.
            thin_out([offloaded], self.budget_bytes - len(offloaded.state))
        if offloaded.size > self.budget_bytes:
            self._evict(offloaded)
            return
        self.states[offloaded.key] = offloaded
        while self._bytes > self.budget_bytes or len(self.states) > MAX_STATES:
            victim = min(self.states.values(), key=self.agent_chats.__contains__)
            self._evict(self.states.pop(victim.key))

    def holds(self, prefix: CachedPrefix) -> bool:
        return prefix.key in self.states and self.states[prefix.key].tokens == prefix.tokens

    def _evict(self, offloaded: OffloadedState) -> None:
        if self.disk and offloaded.may_persist:
            self.disk.put(offloaded)
        self.record_eviction(offloaded)

    def record_eviction(self, prefix: CachedPrefix) -> None:
        self.lost.pop(prefix.key, None)
        lost = CachedPrefix(tokens=list(prefix.tokens), prompt_length=prefix.prompt_length)
        lost.copy_identity(prefix)
        self.lost[prefix.key] = lost
        if len(self.lost) > MAX_LOST:
            del self.lost[next(iter(self.lost))]

    def forget(self, conversation: str) -> None:
        self.states.pop(conversation, None)
        self.lost.pop(conversation, None)
        if self.disk:
            self.disk.forget(conversation)

    def clear(self) -> None:
        self.states.clear()
        self.lost.clear()
        if self.disk:
            self.disk.forget()

    def usage(self) -> TierUsage:
        return TierUsage(len(self.states), self._bytes, self.budget_bytes)

    @property
    def _bytes(self) -> int:
        return sum(offloaded.size for offloaded in self.states.values())
