"""Prefix matching: finding the cached state that leaves the least of a prompt to prefill."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from splitsecond.protocol.cache import CacheTier
from splitsecond.worker.backend import Backend
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix, common_prefix_length
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.slots import Slot, SlotTable
from splitsecond.worker.request import WorkerRequest

# Restoring this many tokens takes as long as prefilling one. On a CPU it is several hundred.
RESTORED_PER_COMPUTED = 100


class PrefixMatch(NamedTuple):
    prefix: CachedPrefix | None = None
    tokens: int = 0  # This many of the prompt's tokens need no prefill.
    tier: CacheTier | None = None  # This is None for a prefix that is in a slot.
    is_own: bool = False  # The prefix is from the request's own chat.

    @property
    def score(self) -> tuple[float, bool]:
        restored = len(self.prefix.tokens) if self.prefix and self.tier else 0
        return self.tokens - restored / RESTORED_PER_COMPUTED, self.is_own


Fits = Callable[[PrefixMatch], bool]


@dataclass(frozen=True)
class PrefixMatcher:
    backend: Backend
    slot_table: SlotTable
    host_cache: HostCache

    def best(self, request: WorkerRequest, fits: Fits) -> PrefixMatch:
        """Return the best match in a slot or in host memory."""
        slots = (slot for slot in self.slot_table.slots if _may_use(request, slot))
        best = _best(PrefixMatch(), *(self._match_slot(request, slot) for slot in slots))
        if not request.sampling_params.reuse:
            return best
        offloaded = (
            self._match_offloaded(request, state, "memory")
            for state in self.host_cache.states.values()
            if _has_same_salt(request, state) and state.may_exceed(best.tokens, request.prompt)
        )
        by_score = sorted(offloaded, key=lambda match: match.score, reverse=True)
        # An offloaded state is restored whole, so one that does not fit is skipped.
        return _best(best, next(filter(fits, by_score), best))

    def best_with_disk(self, request: WorkerRequest, best: PrefixMatch, fits: Fits) -> PrefixMatch:
        disk = self.host_cache.disk
        conversation = request.body.conversation
        may_use_disk = request.body.may_persist and request.sampling_params.reuse
        if not (disk and conversation and may_use_disk):
            return best
        if best.is_own:  # The chat's state in memory is newer than its state on disk.
            return best

        def is_wanted(prefix: CachedPrefix) -> bool:
            match = self._match_offloaded(request, prefix, "disk")
            return match.score > best.score and fits(match)

        found = disk.get(conversation, is_wanted)
        return self._match_offloaded(request, found, "disk") if found else best

    def lost_tokens(self, request: WorkerRequest, best: PrefixMatch) -> int:
        """Return how many more tokens would have been reused if the chat had not been evicted."""
        prompt = request.prompt
        lengths = (
            common_prefix_length(lost.tokens, prompt)
            for lost in self.host_cache.lost.values()
            if _has_same_salt(request, lost) and lost.may_exceed(best.tokens, prompt)
            if lost.is_own(request.body.conversation, prompt)
        )
        return max([best.tokens, *lengths]) - best.tokens if request.sampling_params.reuse else 0

    def _match_slot(self, request: WorkerRequest, slot: Slot) -> PrefixMatch:
        tokens = slot.reusable_length(request.prompt, self.backend.min_kept(slot.seq_id))
        is_own = slot.is_own(request.body.conversation, request.prompt)
        return PrefixMatch(slot, tokens, None, is_own)

    def _match_offloaded(
        self, request: WorkerRequest, prefix: CachedPrefix, tier: CacheTier
    ) -> PrefixMatch:
        min_kept = 0 if self.backend.memory == "full" else len(prefix.tokens)
        is_own = prefix.is_own(request.body.conversation, request.prompt)
        return PrefixMatch(prefix, prefix.reusable_length(request.prompt, min_kept), tier, is_own)


def _best(*matches: PrefixMatch) -> PrefixMatch:
    return max(matches, key=lambda match: match.score)


def _may_use(request: WorkerRequest, slot: Slot) -> bool:
    if not request.sampling_params.reuse:
        return request.body.is_in(slot.group)
    # The number of reused tokens would reveal how another chat's unsent message begins.
    is_private = slot.is_unsent and slot.conversation != request.body.conversation
    return _has_same_salt(request, slot) and not is_private


def _has_same_salt(request: WorkerRequest, prefix: CachedPrefix) -> bool:
    # The number of reused tokens would reveal whether someone else's text began the same way.
    return prefix.cache_salt == request.body.cache_salt
