"""Prefix matching: finding the cached state that leaves the least of a prompt to prefill.

`check_cache` explains to the user why the match went as far as it did, and no further.
"""

from dataclasses import dataclass
from itertools import groupby

from splitsecond.protocol.cache import CacheCheck, CacheOutcome, CacheTier, Divergence
from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix
from splitsecond.worker.kv_cache.slots import PrefixMatch, Slot, SlotTable
from splitsecond.worker.prompt.images import PICTURE
from splitsecond.worker.prompt.prompt_builder import detokenize
from splitsecond.worker.request import WorkerRequest

EXCERPT_TOKENS = 8
MIN_BRANCH_TOKENS = 32  # A checkpoint takes a step and a copy, so it must save more than this.


@dataclass(frozen=True)
class PrefixMatcher:
    table: SlotTable

    def best(self, request: WorkerRequest, length: int) -> PrefixMatch:
        """Return the best match in a slot or in host memory, for a sequence of `length` tokens."""
        slots = (slot for slot in self.table.slots if _may_use(request, slot))
        best = _best(PrefixMatch(), *(self._match_slot(request, slot) for slot in slots))
        if not request.sampling_params.reuse:
            return best
        offloaded = (
            self._match_offloaded(request, state, "memory")
            for state in self.table.host_cache.states.values()
            if _has_same_salt(request, state) and state.may_exceed(best.tokens, request.prompt)
        )
        by_score = sorted(offloaded, key=lambda match: match.score, reverse=True)
        # An offloaded state is restored whole, so one that does not fit is skipped.
        fitting = (match for match in by_score if self.table.fits(match, length))
        return _best(best, next(fitting, best))

    def best_with_disk(self, request: WorkerRequest, best: PrefixMatch, length: int) -> PrefixMatch:
        disk = self.table.host_cache.disk
        conversation = request.body.conversation
        may_use_disk = request.body.may_persist and request.sampling_params.reuse
        if not (disk and conversation and may_use_disk):
            return best
        if best.is_own:  # The chat's state in memory is newer than its state on disk.
            return best

        def is_wanted(prefix: CachedPrefix) -> bool:
            match = self._match_offloaded(request, prefix, "disk")
            return match.score > best.score and self.table.fits(match, length)

        found = disk.get(conversation, is_wanted)
        return self._match_offloaded(request, found, "disk") if found else best

    def lost_tokens(self, request: WorkerRequest, best: PrefixMatch) -> int:
        """Return how many more tokens would have been reused if the chat had not been evicted."""
        prompt = request.prompt
        lengths = (
            common_prefix_length(lost.tokens, prompt)
            for lost in self.table.host_cache.lost.values()
            if _has_same_salt(request, lost) and lost.may_exceed(best.tokens, prompt)
            if lost.is_own(request.body.conversation, prompt)
        )
        return max([best.tokens, *lengths]) - best.tokens if request.sampling_params.reuse else 0

    def branch_point(self, request: WorkerRequest, best: PrefixMatch) -> int | None:
        """Return where the prompt leaves a program's earlier one, if well past the match."""
        prompt, least = request.prompt, best.tokens + MIN_BRANCH_TOKENS
        shared = (
            common_prefix_length(prefix.tokens, prompt)
            for prefix in (*self.table.slots, *self.table.host_cache.states.values())
            if _has_same_salt(request, prefix) and not prefix.conversation
            if prefix.may_exceed(least, prompt)
        )
        return max((length for length in shared if length > least), default=None)

    def _match_slot(self, request: WorkerRequest, slot: Slot) -> PrefixMatch:
        is_resident = slot.state is None  # The backend knows nothing of a slot that is swapped out.
        min_kept = self.table.backend.min_kept(slot.seq_id) if is_resident else self._min_kept(slot)
        tokens = slot.reusable_length(request.prompt, min_kept)
        is_own = slot.is_own(request.body.conversation, request.prompt)
        return PrefixMatch(slot, tokens, None, is_own)

    def _match_offloaded(
        self, request: WorkerRequest, prefix: CachedPrefix, tier: CacheTier
    ) -> PrefixMatch:
        min_kept = self._min_kept(prefix)
        is_own = prefix.is_own(request.body.conversation, request.prompt)
        return PrefixMatch(prefix, prefix.reusable_length(request.prompt, min_kept), tier, is_own)

    def _min_kept(self, saved: CachedPrefix) -> int:
        return 0 if self.table.backend.memory == "full" else len(saved.tokens)


def check_cache(
    request: WorkerRequest, match: PrefixMatch, was_lost: bool, vocabulary: Vocabulary
) -> CacheCheck:
    """Explain a match without quoting another chat, or words deleted from an unsent message."""
    prompt = request.prompt
    usable = match.tokens
    slot = match.prefix if isinstance(match.prefix, Slot) else None
    if slot and _has_same_prompt(slot, request):
        return CacheCheck("fellow", usable, usable)
    if not (match.prefix and match.is_own):
        outcome: CacheOutcome = "shared" if usable else "cold"
        if not (usable or request.sampling_params.reuse):
            outcome = "off"
        elif was_lost:
            outcome = "evicted"
        return CacheCheck(outcome, usable, usable, restored_from=match.tier)
    if slot and slot.is_unsent:
        return CacheCheck("read_ahead", usable, usable)
    held = match.prefix.tokens
    divergence = None
    matched = common_prefix_length(held, prompt)
    outcome = "repeated" if matched == len(prompt) else "extended"
    if matched < min(len(held), len(prompt)):
        outcome = "diverged"
        divergence = Divergence(
            _excerpt(held[max(0, matched - EXCERPT_TOKENS) : matched], vocabulary),
            _excerpt(held[matched : matched + EXCERPT_TOKENS], vocabulary),
            _excerpt(prompt[matched : matched + EXCERPT_TOKENS], vocabulary),
        )
    if usable < min(matched, len(prompt) - 1):
        outcome = "untrimmable"
    return CacheCheck(outcome, len(held), matched, divergence, match.tier)


def _has_same_prompt(slot: Slot, request: WorkerRequest) -> bool:
    """Return whether the slot is that of another answer to the same prompt."""
    body = request.body
    # After a tool's result, the group's slots hold only the start of the prompt.
    is_later_round = body.has_rounds and body.messages[-1].role == "tool"
    return body.is_in(slot.group) and not is_later_round


def _excerpt(tokens: list[int], vocabulary: Vocabulary) -> str:
    runs = groupby(tokens, key=lambda token: token < 0)
    return "".join(
        PICTURE if is_tile else detokenize(list(run), vocabulary) for is_tile, run in runs
    )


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
