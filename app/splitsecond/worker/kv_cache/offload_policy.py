"""The policy that decides whether offloading repays its cost, and acts on that in `auto` mode."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from splitsecond.protocol.cache import CacheMode

RECENT_REQUESTS = 24


class Account(NamedTuple):
    """One request's gain and cost. While offloading is off, both are what they would have been."""

    saved_ns: float  # An offloaded state saves prefill only when its conversation returns.
    cost_ns: float


def offloading_pays(recent: Sequence[Account]) -> bool:
    """Return whether recent hits saved more time than offloading cost, or it is too soon to say."""
    is_early = len(recent) < RECENT_REQUESTS
    return is_early or sum(saved_ns - cost_ns for saved_ns, cost_ns in recent) >= 0


class OffloadPolicy:
    def __init__(self, mode: CacheMode, log: Callable[[str], None]) -> None:
        self._pays = True
        self.mode = mode
        self._log = log
        self._recent: deque[Account] = deque(maxlen=RECENT_REQUESTS)
        self._offloaded_tokens = self._offload_ns = 0

    @property
    def verdict(self) -> bool | None:
        return self._pays if len(self._recent) == RECENT_REQUESTS else None

    @property
    def allows_offload(self) -> bool:
        return self.mode != "off" and (self._pays or self.mode != "auto")

    def record_offload(self, tokens: int, took_ns: int) -> None:
        self._offloaded_tokens += tokens
        self._offload_ns += took_ns

    def record_request(self, tokens: int, saved_ns: float) -> None:
        cost_ns = tokens * self._offload_ns / (self._offloaded_tokens or 1)
        self._recent.append(Account(saved_ns, cost_ns))
        paid = self._pays
        self._pays = offloading_pays(self._recent)
        if paid != self._pays and self.mode in ("auto", "shadow"):
            self._log(self._decision())

    def _decision(self) -> str:
        saved_ms, cost_ms = (sum(column) / 1e6 for column in zip(*self._recent, strict=True))
        hits = sum(account.saved_ns > 0 for account in self._recent)
        verb = "resume" if self._pays else "stop"
        does = f"{verb}s" if self.mode == "auto" else f"would {verb}"
        return (
            f"The cache {does} parking: {hits} of the last {len(self._recent)} requests returned "
            f"to a chat, which saves {saved_ms:,.0f} ms for {cost_ms:,.0f} ms of parking."
        )
