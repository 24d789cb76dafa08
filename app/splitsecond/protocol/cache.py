"""What an engine tells of its cache: for one prompt, and as a whole."""

from dataclasses import dataclass
from typing import Literal

from splitsecond.protocol.quantities import Count

CacheOutcome = Literal[
    "extended",
    "repeated",
    "diverged",
    "untrimmable",
    "read_ahead",
    "fellow",
    "shared",
    "cold",
    "evicted",
    "off",
    "seeded",
]
CacheMode = Literal["on", "off", "auto", "shadow"]
CacheTier = Literal["memory", "disk"]  # where a state is parked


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
    """What one of the cache's stores holds."""

    chats: int
    bytes: int
    budget_bytes: int


@dataclass(frozen=True, slots=True)
class CacheUsage:
    mode: CacheMode
    resident_chats: int
    resident_tokens: int  # a prefix that several share counts once
    resident_bytes: int
    pool_tokens: int
    memory: TierUsage
    disk: TierUsage | None  # a booth has none
    parking_pays: bool | None  # by the rule of `auto` and `shadow`, once it has enough to go by
