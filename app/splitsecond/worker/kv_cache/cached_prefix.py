"""Tokens whose state exists somewhere, and how much of that a prompt can start from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from splitsecond.worker.backend import KVState, Logits


def common_prefix_length(a: Sequence[int], b: Sequence[int]) -> int:
    """Of two lists' common start. Slices are compared in C."""
    start, end = 0, min(len(a), len(b))
    for block in (256, 16, 1):
        while (stop := start + block) <= end and a[start:stop] == b[start:stop]:
            start = stop
    return start


@dataclass(eq=False, kw_only=True)
class CachedPrefix:
    key: str = ""  # its conversation, or a name of its own for requests without one
    conversation: str | None = None
    may_persist: bool = False
    cache_salt: str = ""
    tokens: list[int] = field(default_factory=list)
    prompt_length: int = 0  # of the last request that it served
    logits: Logits | None = None  # at the end of that prompt
    checkpoints: dict[int, KVState] = field(default_factory=dict)  # by their length

    def usable(self, prompt: list[int], min_kept: int) -> int:
        """Where it cannot be cut back below `fewest_kept`, but for its checkpoints."""
        matched = common_prefix_length(self.tokens, prompt)
        # Sampling needs the last token's logits, so without them that token is computed again.
        if matched == len(prompt) and not self.has_logits_at(matched):
            matched -= 1
        if matched >= min_kept:
            return matched
        return max((length for length in self.checkpoints if length <= matched), default=0)

    def may_exceed(self, length: int, prompt: list[int]) -> bool:
        """A quick test that most fail: whether it could share more than this with the prompt."""
        ours = self.tokens[length : length + 1]
        return bool(ours) and ours == prompt[length : length + 1]

    def has_logits_at(self, length: int) -> bool:
        return self.logits is not None and self.prompt_length == length

    def is_own(self, conversation: str | None, prompt: list[int]) -> bool:
        """Without a conversation, a chat is known by starting with all of its last prompt."""
        if conversation or self.conversation:
            return conversation == self.conversation
        return 0 < self.prompt_length <= common_prefix_length(self.tokens, prompt)

    def copy_identity(self, other: "CachedPrefix") -> None:
        self.key, self.conversation = other.key, other.conversation
        self.may_persist, self.cache_salt = other.may_persist, other.cache_salt

    def copy_contents(self, other: "CachedPrefix") -> None:
        self.tokens, self.checkpoints = list(other.tokens), dict(other.checkpoints)
        self.prompt_length, self.logits = other.prompt_length, other.logits

    def truncate(self, length: int) -> None:
        del self.tokens[length:]
        self.checkpoints = {n: state for n, state in self.checkpoints.items() if n <= length}
        if length < self.prompt_length:
            self.prompt_length, self.logits = length, None


@dataclass(eq=False, kw_only=True)
class OffloadedState(CachedPrefix):
    """A sequence's whole state, outside the engine."""

    state: KVState

    @property
    def size(self) -> int:
        return len(self.state) + sum(map(len, self.checkpoints.values()))
