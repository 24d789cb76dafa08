"""A cached prefix: tokens whose KV state exists in some tier, and how much a prompt can reuse."""

from dataclasses import dataclass, field

from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.worker.backend import KVState, Logits


@dataclass(eq=False, kw_only=True)
class CachedPrefix:
    key: str = ""  # This is the conversation, or a request's id if there is no conversation.
    conversation: str | None = None
    may_persist: bool = False
    cache_salt: str = ""
    tokens: list[int] = field(default_factory=list)
    # These are the length of the last prompt that was served, and the logits at its end.
    prompt_length: int = 0
    logits: Logits | None = None
    checkpoints: dict[int, KVState] = field(default_factory=dict)  # The keys are lengths.

    def reusable_length(self, prompt: list[int], min_kept: int) -> int:
        """Return how many tokens a prompt can reuse. Below `min_kept`, only checkpoints help."""
        matched = common_prefix_length(self.tokens, prompt)
        # Sampling needs the last token's logits, so without them that token is computed again.
        has_logits = self.logits is not None and self.prompt_length == matched
        if matched == len(prompt) and not has_logits:
            matched -= 1
        if matched >= min_kept:
            return matched
        return max((length for length in self.checkpoints if length <= matched), default=0)

    def may_exceed(self, length: int, prompt: list[int]) -> bool:
        """Return whether more than `length` tokens could match. This rules most out cheaply."""
        ours = self.tokens[length : length + 1]
        return bool(ours) and ours == prompt[length : length + 1]

    def is_own(self, conversation: str | None, prompt: list[int]) -> bool:
        """Return whether a prompt belongs to this chat, by its conversation or else by its text."""
        if conversation or self.conversation:
            return conversation == self.conversation
        return 0 < self.prompt_length <= common_prefix_length(self.tokens, prompt)

    def copy_identity(self, other: "CachedPrefix") -> None:
        self.key = other.key
        self.conversation = other.conversation
        self.may_persist = other.may_persist
        self.cache_salt = other.cache_salt

    def copy_contents(self, other: "CachedPrefix") -> None:
        self.tokens = list(other.tokens)
        self.checkpoints = dict(other.checkpoints)
        self.prompt_length = other.prompt_length
        self.logits = other.logits

    def truncate(self, length: int) -> None:
        del self.tokens[length:]
        self.checkpoints = {n: state for n, state in self.checkpoints.items() if n <= length}
        if length < self.prompt_length:
            self.prompt_length = length
            self.logits = None


@dataclass(eq=False, kw_only=True)
class OffloadedState(CachedPrefix):
    """A sequence's whole state, copied out of the backend."""

    state: KVState

    @property
    def size(self) -> int:
        return len(self.state) + sum(map(len, self.checkpoints.values()))
