"""The chats of agents, which are evicted last.

An agent names no conversation, and sends side requests between its rounds. By recency alone, those
would push out the long chat that is about to return.
"""

from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.worker.kv_cache.cached_prefix import CachedPrefix
from splitsecond.worker.kv_cache.checkpoints import MAX_OPENING
from splitsecond.worker.request import WorkerRequest

MAX_AGENT_CHATS = 4
MAX_REQUESTS_BETWEEN = 64  # A chat that has not returned after this many requests is abandoned.


class AgentChats:
    def __init__(self) -> None:
        self._requests = 0
        self._last_request: dict[str, int] = {}  # The least recently used key comes first.

    def __contains__(self, prefix: CachedPrefix) -> bool:
        last = self._last_request.get(prefix.key)
        return last is not None and self._requests - last <= MAX_REQUESTS_BETWEEN

    def start(self, request: WorkerRequest, origin: CachedPrefix | None) -> None:
        """Count a request. If it takes an agent's chat further, the older state is not spared."""
        self._requests += 1
        if origin and origin in self and has_calls(request):
            shared = common_prefix_length(origin.tokens, request.prompt)
            if shared >= origin.prompt_length - MAX_OPENING:
                del self._last_request[origin.key]

    def add(self, prefix: CachedPrefix) -> None:
        if prefix.conversation or not prefix.key:  # A seeded request's slot has no key.
            return
        self._last_request.pop(prefix.key, None)
        self._last_request[prefix.key] = self._requests
        if len(self._last_request) > MAX_AGENT_CHATS:
            del self._last_request[next(iter(self._last_request))]


def has_calls(request: WorkerRequest) -> bool:
    return any(message.calls for message in request.body.messages)
