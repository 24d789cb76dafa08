"""The base of the fake engines. It is always ready, has no cache, and answers no query."""

from collections.abc import AsyncIterator, Sequence

from splitsecond.protocol.engine import Cache
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Ready, Status
from splitsecond.protocol.tokens import Estimate, Passage, TokenizeRequest, Tokens

MODEL = ModelInfo("Scripted", "Q8_0", "none", "CPU", 2, False, 8192)


class FakeEngine:
    status: Status = Ready(MODEL)
    cache: Cache | None = None

    async def statuses(self) -> AsyncIterator[Status]:
        yield self.status

    def end_reasoning(self, request_id: str) -> None:
        raise NotImplementedError

    async def apply_template(self, request: Request) -> str:
        raise NotImplementedError

    async def count_tokens(self, request: Request) -> int:
        raise NotImplementedError

    async def estimate(self, passage: Passage) -> Estimate:
        raise NotImplementedError

    async def tokenize(self, text: TokenizeRequest) -> Tokens:
        raise NotImplementedError

    async def detokenize(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError

    def forget(self, conversation: str) -> None:
        raise NotImplementedError
