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
from splitsecond.request_log.overlap import BLOCK, block_hashes, repeated_runs
from splitsecond.request_log.prompt import LoggedPrompt
from splitsecond.timeline.round import Round

MIN_LOST_TOKENS = 32  # The engine may find it quicker to read fewer than to restore them.

# "gone" is for a state that the engine cannot account for, such as one that was cleared.
LossCause = Literal["evicted", "untrimmable", "off", "seeded", "gone"]


class EarlierPrompt(NamedTuple):
    key: str
    prompt: LoggedPrompt
    length: int  # This many of its tokens had been computed when the later request started.


class Rereading:
    """The tokens of a prompt that had been computed before, and what computing them again took."""

    def __init__(self, runs: Iterable[range], cached_tokens: int) -> None:
        self._is_repeated = bytearray()  # This has a mark for each token that is still to be read.
        for run in runs:
            self._is_repeated += bytes(run.start - len(self._is_repeated)) + b"\1" * len(run)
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


@dataclass(frozen=True)
class CacheMiss:
    earlier_key: str
    lost: LostPrefix | None
    changed: ChangedPrompt | None

    @property
    def rereadings(self) -> list[Rereading]:
        return [part.rereading for part in (self.lost, self.changed) if part]


def explain_miss(
    request: Request, prompt: LoggedPrompt, round_: Round, earlier: Sequence[EarlierPrompt]
) -> CacheMiss | None:
    """Compare a prompt with the closest earlier one. The latest of those must come first."""
    tokens = prompt.tokens[: round_.prompt_tokens] if prompt.is_exact else prompt.tokens
    prefixes = [min(common_prefix_length(e.prompt.tokens, tokens), e.length) for e in earlier]
    longest = max(prefixes, default=0)
    # This takes time in proportion to the tokens that the engine must compute.
    blocks = set(block_hashes(tokens, longest, step=1))
    shares = [
        prefix + BLOCK * sum(map(blocks.__contains__, _blocks_after(prefix, one)))
        for one, prefix in zip(earlier, prefixes, strict=True)
    ]
    related = [n for n, one in enumerate(earlier) if 2 * shares[n] >= min(one.length, len(tokens))]
    if not related:
        return None
    # A side request may match a few tokens more than the prompt that this one simply continues.
    best = max(related, key=lambda n: shares[n] + BLOCK * (prefixes[n] == earlier[n].length))
    closest, prefix = earlier[best], prefixes[best]
    cached = _cached_tokens(round_)
    lost = changed = None
    if prompt.is_exact and prefix - cached >= MIN_LOST_TOKENS:
        lost = LostPrefix(_loss_cause(round_), Rereading([range(prefix)], cached))
    if prefix < min(closest.length, len(tokens)):
        difference = first_difference(closest.prompt.text, prompt.text[: prompt.prompt_characters])
        runs = repeated_runs(closest.prompt.tokens[: closest.length], tokens, prefix)
        is_in_picture = max(tokens[prefix], closest.prompt.tokens[prefix]) < 0
        changed = ChangedPrompt(
            Change("picture")
            if is_in_picture
            else change_between(closest.prompt, prompt, request, difference),
            difference,
            prefix + 1 if prompt.is_exact else None,
            Rereading(runs, cached),
        )
    return CacheMiss(closest.key, lost, changed) if lost or changed else None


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
