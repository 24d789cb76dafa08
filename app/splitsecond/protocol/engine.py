"""The interface that every engine has, and all that the layers above know of one."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from splitsecond.protocol.cache import CacheUsage
from splitsecond.protocol.event_stream import EventStream
from splitsecond.protocol.request import Request
from splitsecond.protocol.status import Status
from splitsecond.protocol.tokens import Estimate, Passage, TokenizeRequest, Tokens


class Cache(Protocol):
    """What an engine on this machine keeps of prompts, and computes before it is asked."""

    @property
    def reads_ahead(self) -> bool: ...

    def read_ahead(self, request: Request) -> None:
        """Compute its prompt when there is nothing else to do, in place of any earlier draft of
        its conversation. It has no events, and is skipped if it could not be used."""

    def drop_draft(self, conversation: str) -> None: ...

    async def usage(self) -> CacheUsage:
        """Waits and raises as `Engine.estimate` does."""

    async def clear(self) -> CacheUsage:
        """Of all but the replies that are running. Gives what is left."""


class Engine(Protocol):
    @property
    def status(self) -> Status: ...

    @property
    def cache(self) -> Cache | None:
        """`None` where the model runs elsewhere, or not at all."""

    def statuses(self) -> AsyncIterator[Status]:
        """The status now, then the latest one whenever it has changed."""

    def submit(self, request: Request) -> EventStream:
        """Register the request at once, and return its events, which end with its `Finished`.

        Abandoning the stream cancels the request.
        """

    def cancel(self, request_id: str) -> None:
        """End a request early. Its events still arrive. One that has ended gives up its model."""

    async def estimate(self, passage: Passage) -> Estimate:
        """Waits for the model to load. Raises `PlainError` if it cannot."""

    async def tokenize(self, text: TokenizeRequest) -> Tokens:
        """Waits and raises as `estimate` does."""

    async def detokenize(self, tokens: Sequence[int]) -> str:
        """The same. Control tokens are spelt out."""

    def forget(self, conversation: str) -> None:
        """Drop whatever is held of a conversation's text."""
