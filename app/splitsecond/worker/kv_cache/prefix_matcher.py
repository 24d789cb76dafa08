"""Finding the state from which a prompt has the least left to compute."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from splitsecond.protocol.cache import CacheTier
from splitsecond.worker.backend import Backend
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix, common_length
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.slots import Slot, SlotTable
from splitsecond.worker.request import WorkerRequest

RESTORED_PER_COMPUTED = 100  # tokens, in the same time. On a CPU it is several hundred


class PrefixMatch(NamedTuple):
    holding: CachedPrefix | None = None
    tokens: int = 0  # of the prompt, that it spares
    shelter: CacheTier | None = None
    is_own: bool = False

    @property
    def worth(self) -> tuple[float, bool]:
        restored = len(self.holding.tokens) if self.holding and self.shelter else 0
        return self.tokens - restored / RESTORED_PER_COMPUTED, self.is_own


Fits = Callable[[PrefixMatch], bool]


@dataclass(frozen=True)
class PrefixMatcher:
    backend: Backend
    residency: SlotTable
    parking: HostCache

    def best(self, job: WorkerRequest, fits: Fits) -> PrefixMatch:
        """A parked state comes back whole, so one that there is no room for is passed by."""
        residents = (r for r in self.residency.residents if _may_use(job, r))
        best = _best(PrefixMatch(), *(self._resident(job, resident) for resident in residents))
        if not job.options.reuse:
            return best
        snapshots = (s for s in self.parking.snapshots.values() if _is_open_to(job, s))
        parked = (
            self._parked(job, s, "memory")
            for s in snapshots
            if s.may_exceed(best.tokens, job.prompt)
        )
        by_worth = sorted(parked, key=lambda source: source.worth, reverse=True)
        return _best(best, next(filter(fits, by_worth), best))

    def best_with_disk(self, job: WorkerRequest, best: PrefixMatch, fits: Fits) -> PrefixMatch:
        disk, conversation = self.parking.disk, job.request.conversation
        if not (disk and conversation and job.request.may_persist and job.options.reuse):
            return best
        if best.is_own:  # what is in memory is newer
            return best

        def is_wanted(holding: CachedPrefix) -> bool:
            source = self._parked(job, holding, "disk")
            return source.worth > best.worth and fits(source)

        found = disk.get(conversation, is_wanted)
        return self._parked(job, found, "disk") if found else best

    def lost_tokens(self, job: WorkerRequest, best: PrefixMatch) -> int:
        """How many more of the prompt's a state that was dropped would have spared."""
        prompt, conversation = job.prompt, job.request.conversation
        lengths = (
            common_length(lost.tokens, prompt)
            for lost in self.parking.lost.values()
            if _is_open_to(job, lost) and lost.may_exceed(best.tokens, prompt)
            if lost.is_own(conversation, prompt)
        )
        return max([best.tokens, *lengths]) - best.tokens if job.options.reuse else 0

    def _resident(self, job: WorkerRequest, resident: Slot) -> PrefixMatch:
        tokens = resident.usable(job.prompt, self.backend.min_kept(resident.seq_id))
        return PrefixMatch(
            resident, tokens, None, resident.is_own(job.request.conversation, job.prompt)
        )

    def _parked(self, job: WorkerRequest, holding: CachedPrefix, shelter: CacheTier) -> PrefixMatch:
        min_kept = 0 if self.backend.memory == "full" else len(holding.tokens)
        is_own = holding.is_own(job.request.conversation, job.prompt)
        return PrefixMatch(holding, holding.usable(job.prompt, min_kept), shelter, is_own)


def _best(*sources: PrefixMatch) -> PrefixMatch:
    return max(sources, key=lambda source: source.worth)


def _may_use(job: WorkerRequest, resident: Slot) -> bool:
    if not job.options.reuse:
        return job.request.is_in(resident.group)
    return _is_open_to(job, resident, is_unsent=resident.ahead_from is not None)


def _is_open_to(job: WorkerRequest, holding: CachedPrefix, *, is_unsent: bool = False) -> bool:
    """How much is reused tells whether another's text began the same way."""
    is_others_draft = is_unsent and holding.conversation != job.request.conversation
    return holding.cache_salt == job.request.cache_salt and not is_others_draft
