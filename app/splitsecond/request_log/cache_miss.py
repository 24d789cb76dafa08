"""Why a request read tokens that an earlier one had read already, and what that cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from splitsecond.protocol.events import Prefilled
from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.protocol.request import Request
from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.request_log.causes import Change, change_between
from splitsecond.request_log.difference import Difference, first_difference
from splitsecond.request_log.overlap import BLOCK, MIN_RUN, TokenArray, block_hashes, repeated_runs
from splitsecond.request_log.prompt import LoggedPrompt
from splitsecond.timeline.round import Round

MIN_REPEATED_SHARE = 0.1  # Prompts that share less of what was read are taken to be unrelated.

# "gone" is for a state that the engine cannot account for, such as one that was cleared.
LossCause = Literal["evicted", "untrimmable", "off", "seeded", "gone"]


class EarlierPrompt(NamedTuple):
    key: str
    prompt: LoggedPrompt
    computed: int  # This many of its tokens had been computed when the later request started.
    length: int  # This also counts those that it was still to compute.
    is_seeded: bool


class Rereading:
    """The tokens of a prompt that had been computed before, and what computing them again took."""

    def __init__(self, runs: Iterable[range], cached_tokens: int, start: int = 0) -> None:
        """Count the tokens in these runs, from `start` on."""
        self._is_repeated = bytearray()  # This has a mark for each token that is still to be read.
        for run in runs:
            self._is_repeated += bytes(run.start - len(self._is_repeated)) + b"\1" * len(run)
        self._is_repeated[:start] = bytes(start)
        del self._is_repeated[:cached_tokens]
        self.tokens = self._is_repeated.count(1)
        self.done_tokens = 0
        self.took_ms = 0.0

    def add(self, chunk: Prefilled) -> None:
        """Count the next chunk of the prefill. Its time is shared equally among its tokens."""
        count = self._is_repeated.count(1, 0, chunk.tokens)
        del self._is_repeated[: chunk.tokens]
        self.done_tokens += count
        self.took_ms += chunk.took_ns * count / chunk.tokens / NS_PER_MS


@dataclass(frozen=True)
class LostPrefix:
    """The prompt began as an earlier one did, but the cache did not supply all of that."""

    cause: LossCause
    rereading: Rereading


@dataclass(frozen=True)
class ChangedPrompt:
    change: Change
    difference: Difference
    token: int | None  # This counts from 1. A remote server's tokens are unknown.
    rereading: Rereading
    earlier_key: str
    differs_again: bool

    @property
    def is_notable(self) -> bool:
        """Return whether it cost anything, or will once the prompt grows."""
        return self.rereading.tokens > 0 or self.change.cause == "clock"


@dataclass(frozen=True)
class CacheMiss:
    lost: LostPrefix | None
    changed: ChangedPrompt | None

    @property
    def rereadings(self) -> list[Rereading]:
        return [part.rereading for part in (self.lost, self.changed) if part]


def explain_miss(
    request: Request, prompt: LoggedPrompt, round_: Round, earlier: Sequence[EarlierPrompt]
) -> CacheMiss | None:
    """Compare a prompt with earlier ones, of which the latest must come first."""
    if not earlier:
        return None
    tokens = prompt.tokens[: prompt.prompt_tokens]
    prefixes = [min(common_prefix_length(e.prompt.tokens, tokens), e.length) for e in earlier]
    closest, prefix = _closest(tokens, earlier, prefixes)
    runs = repeated_runs(closest.prompt.tokens[: closest.length], tokens, prefix)
    cached = _cached_tokens(round_)
    cause = _loss_cause(round_)
    if cause in ("off", "seeded"):  # No change of the prompt would have helped.
        lost = _lost(cause, Rereading([range(prefix), *runs], cached))
        return CacheMiss(lost, None) if lost else None

    pairs = zip(earlier, prefixes, strict=True)
    held, was_cached = max((min(p, e.computed), not e.is_seeded) for e, p in pairs)
    lost = None
    if prompt.is_exact:
        lost = _lost(cause if was_cached else "seeded", Rereading([range(held)], cached))
    changed = None
    shorter = min(closest.length, len(tokens))
    if prefix < shorter:
        difference = first_difference(closest.prompt.text, prompt.text[: prompt.prompt_characters])
        change = change_between(closest.prompt, prompt, request, prefix, difference)
        again = Rereading(runs, cached, start=held if lost else 0)
        is_costly = again.tokens >= MIN_REPEATED_SHARE * (len(tokens) - cached)
        if is_costly or 2 * prefix >= shorter or change.cause == "clock":
            token = prefix + 1 if prompt.is_exact else None
            changed = ChangedPrompt(change, difference, token, again, closest.key, len(runs) > 1)
    return CacheMiss(lost, changed) if lost or changed else None


def _lost(cause: LossCause, rereading: Rereading) -> LostPrefix | None:
    # The engine may find it quicker to read a short start than to restore it.
    return LostPrefix(cause, rereading) if rereading.tokens >= MIN_RUN else None


def _closest(
    tokens: TokenArray, earlier: Sequence[EarlierPrompt], prefixes: Sequence[int]
) -> tuple[EarlierPrompt, int]:
    """Return the prompt that shares the most with these tokens, and their common prefix."""
    pairs = list(zip(earlier, prefixes, strict=True))
    # If this prompt continues one, it is no edit of another that parted from it before that point.
    continued = max((p for e, p in pairs if p >= e.prompt.prompt_tokens), default=0)
    # This takes time in proportion to the tokens that the engine must compute.
    blocks = set(block_hashes(tokens, max(prefixes), step=1))

    def shared(pair: tuple[EarlierPrompt, int]) -> int:
        one, prefix = pair
        # A side request may match a few tokens more than the prompt that this one continues.
        is_continued = prefix == one.length
        later = sum(map(blocks.__contains__, _blocks_after(prefix, one)))
        return prefix + BLOCK * (later + is_continued)

    return max((pair for pair in pairs if pair[1] >= continued), key=shared)


def _blocks_after(prefix: int, earlier: EarlierPrompt) -> Sequence[int]:
    return earlier.prompt.blocks[-(-prefix // BLOCK) : earlier.length // BLOCK]


def _cached_tokens(round_: Round) -> int:
    if round_.forwarded:
        return 0
    return (round_.reused_tokens or 0) + (round_.read_ahead_tokens or 0)


def _loss_cause(round_: Round) -> LossCause:
    match round_.started and round_.started.cache and round_.started.cache.outcome:
        case "evicted" | "untrimmable" | "off" | "seeded" as outcome:
            return outcome
    return "gone"
