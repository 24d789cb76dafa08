"""What an engine reports of its prefix cache, for one prompt and as a whole."""

from dataclasses import dataclass
from typing import Literal

from splitsecond.protocol.quantities import Count

CacheOutcome = Literal[
    "extended",  # The prompt continues what was cached for its conversation.
    "repeated",  # The whole prompt was cached.
    "diverged",  # The prompt differs from what was cached, from some token on.
    "untrimmable",  # More matched than was reused, as the state could not be truncated there.
    "read_ahead",  # The prefix was prefilled before the message was sent.
    "fellow",  # Another answer to the same prompt prefilled it.
    "shared",  # The prefix came from another conversation.
    "cold",
    "evicted",
    "off",
    "seeded",  # A seeded request runs in a context of its own, with no cache.
]
CacheMode = Literal["on", "off", "auto", "shadow"]
CacheTier = Literal["memory", "disk"]  # KV state is offloaded to these tiers.


@dataclass(frozen=True, slots=True)
class Divergence:
    """A few tokens on each side of the place where a prompt first differs from the cache."""

    before: str
    cached: str
    wanted: str


@dataclass(frozen=True, slots=True)
class CacheCheck:
    """What the cache held for a conversation, and how far the prompt agreed with it."""

    outcome: CacheOutcome
    held_tokens: Count = 0
    matched_tokens: Count = 0
    divergence: Divergence | None = None
    restored_from: CacheTier | None = None


@dataclass(frozen=True, slots=True)
class TierUsage:
    chats: int
    bytes: int
    budget_bytes: int


@dataclass(frozen=True, slots=True)
class CacheUsage:
    mode: CacheMode
    resident_chats: int
    resident_tokens: int  # A prefix that several chats share counts once.
    resident_bytes: int
    pool_tokens: int
    memory: TierUsage
    disk: TierUsage | None  # A booth has no disk tier.
    # The `auto` and `shadow` modes judge whether offloading saves time. None means too little data.
    parking_pays: bool | None
