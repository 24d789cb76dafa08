"""Finding the state from which a prompt has the least left to compute."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from splitsecond.protocol.cache import CacheTier
from splitsecond.worker.backend import Backend
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix, common_prefix_length
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.slots import Slot, SlotTable
from splitsecond.worker.request import WorkerRequest

RESTORED_PER_COMPUTED = 100  # tokens, in the same time. On a CPU it is several hundred


class PrefixMatch(NamedTuple):
    prefix: CachedPrefix | None = None
    tokens: int = 0  # of the prompt, that it spares
    tier: CacheTier | None = None
    is_own: bool = False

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
        """A parked state comes back whole, so one that there is no room for is passed by."""
        slots = (r for r in self.slot_table.slots if _may_use(request, r))
        best = _best(PrefixMatch(), *(self._resident(request, slot) for slot in slots))
        if not request.sampling_params.reuse:
            return best
        states = (s for s in self.host_cache.states.values() if _is_open_to(request, s))
        parked = (
            self._parked(request, s, "memory")
            for s in states
            if s.may_exceed(best.tokens, request.prompt)
        )
        by_score = sorted(parked, key=lambda match: match.score, reverse=True)
        return _best(best, next(filter(fits, by_score), best))

    def best_with_disk(self, request: WorkerRequest, best: PrefixMatch, fits: Fits) -> PrefixMatch:
        disk, conversation = self.host_cache.disk, request.body.conversation
        if not (
            disk and conversation and request.body.may_persist and request.sampling_params.reuse
        ):
            return best
        if best.is_own:  # what is in memory is newer
            return best

        def is_wanted(prefix: CachedPrefix) -> bool:
            match = self._parked(request, prefix, "disk")
            return match.score > best.score and fits(match)

        found = disk.get(conversation, is_wanted)
        return self._parked(request, found, "disk") if found else best

    def lost_tokens(self, request: WorkerRequest, best: PrefixMatch) -> int:
        """How many more of the prompt's a state that was dropped would have spared."""
        prompt, conversation = request.prompt, request.body.conversation
        lengths = (
            common_prefix_length(lost.tokens, prompt)
            for lost in self.host_cache.lost.values()
            if _is_open_to(request, lost) and lost.may_exceed(best.tokens, prompt)
            if lost.is_own(conversation, prompt)
        )
        return max([best.tokens, *lengths]) - best.tokens if request.sampling_params.reuse else 0

    def _resident(self, request: WorkerRequest, slot: Slot) -> PrefixMatch:
        tokens = slot.usable(request.prompt, self.backend.min_kept(slot.seq_id))
        return PrefixMatch(
            slot, tokens, None, slot.is_own(request.body.conversation, request.prompt)
        )

    def _parked(self, request: WorkerRequest, prefix: CachedPrefix, tier: CacheTier) -> PrefixMatch:
        min_kept = 0 if self.backend.memory == "full" else len(prefix.tokens)
        is_own = prefix.is_own(request.body.conversation, request.prompt)
        return PrefixMatch(prefix, prefix.usable(request.prompt, min_kept), tier, is_own)


def _best(*matches: PrefixMatch) -> PrefixMatch:
    return max(matches, key=lambda match: match.score)


def _may_use(request: WorkerRequest, slot: Slot) -> bool:
    if not request.sampling_params.reuse:
        return request.body.is_in(slot.group)
    return _is_open_to(request, slot, is_unsent=slot.read_ahead_from is not None)


def _is_open_to(request: WorkerRequest, prefix: CachedPrefix, *, is_unsent: bool = False) -> bool:
    """How much is reused tells whether another's text began the same way."""
    is_others_draft = is_unsent and prefix.conversation != request.body.conversation
    return prefix.cache_salt == request.body.cache_salt and not is_others_draft
