"""The explanation of why a prompt hit the prefix cache as far as it did, and no further."""

from itertools import groupby

from splitsecond.protocol.cache import CacheCheck, CacheOutcome, Divergence
from splitsecond.worker.backend import Vocabulary
from splitsecond.worker.kv_cache.cached_prefix import common_prefix_length
from splitsecond.worker.kv_cache.prefix_matcher import PrefixMatch
from splitsecond.worker.kv_cache.slots import Slot
from splitsecond.worker.prompt.images import PICTURE
from splitsecond.worker.prompt.tokenizer_queries import spelled
from splitsecond.worker.request import WorkerRequest

EXCERPT_TOKENS = 8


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
    return "".join(PICTURE if is_tile else spelled(list(run), vocabulary) for is_tile, run in runs)
