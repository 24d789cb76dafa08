"""One streamed request to a remote server, with its stall timeout."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import httpx2
from pydantic import ValidationError

from splitsecond.engines.remote.chunks import StreamChunk
from splitsecond.engines.remote.connection import Connection, error_message
from splitsecond.engines.remote.reply_reader import ReplyReader
from splitsecond.engines.remote.tool_calls import CallSequencer, with_calls
from splitsecond.errors import PlainError
from splitsecond.protocol.events import Emission, Event, Finish
from splitsecond.protocol.quantities import Clock
from splitsecond.suspension import SuspensionMarker, running_clock, running_timeout

# Before the first text the timeout is longer, as loading, queueing and prefill may all be silent.
FIRST_TEXT_TIMEOUT_FACTOR = 5
# A stream that ends this soon after [DONE] leaves its connection open for the next request.
CLOSE_TIMEOUT_S = 1


class _ReadMerger:
    """A buffer that merges all the chunks of one network read into one emission."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._held: list[Emission] = []

    def add(self, event: Event) -> None:
        if not isinstance(event, Emission):
            self.flush()
            self._emit(event)
            return
        if not self._held:
            # A read's chunks are parsed without a wait, so it is over when the loop next runs.
            asyncio.get_running_loop().call_soon(self.flush)
        self._held.append(event)

    def flush(self) -> None:
        if held := self._held:
            self._held = []
            self._emit(_merge(held))


def _merge(emissions: Sequence[Emission]) -> Emission:
    counts = [emission.tokens for emission in emissions if emission.tokens]
    picks = tuple(pick for emission in emissions for pick in emission.picks or ())
    # Logprobs that skip a token would misspell the text of a branch.
    has_all_picks = all(emission.picks for emission in emissions)
    merged = replace(
        emissions[0],
        text="".join(emission.text for emission in emissions),
        tokens=sum(counts) if len(counts) == len(emissions) else None,
        picks=picks if has_all_picks else None,
        chunks=len(emissions),
    )
    return with_calls(merged, [part for emission in emissions for part in emission.calls])


@dataclass
class RemoteCall:
    connection: Connection
    reader: ReplyReader
    emit: Callable[[Event], None]
    clock: Clock
    timeout_s: float
    is_done: bool = False

    async def run(self, path: str, body: object) -> Finish:
        """Stream the reply and return its finish reason. Raise `PlainError` if it is incomplete."""
        marker = SuspensionMarker(running_clock(), self.clock())
        sequencer = CallSequencer(self.emit)
        merger = _ReadMerger(lambda event: sequencer.add(marker.marked(event)))
        try:
            async with (
                running_timeout(self._timeout_s) as restart_timeout,
                self.connection.stream(path, body) as response,
            ):
                async for message in httpx2.EventSource(response):
                    if self._handle(message, self.clock(), merger):
                        restart_timeout(self._timeout_s)
        except TimeoutError as error:
            if not (self.is_done or self.reader.finish_reason):
                raise self._failure(f"stalled: nothing came for {self._timeout_s:g} s") from error
        finally:
            merger.flush()
            sequencer.flush()
        return self._finish()

    @property
    def _timeout_s(self) -> float:
        if self.is_done:
            return CLOSE_TIMEOUT_S
        return self.timeout_s * (1 if self.reader.chunks_of_text else FIRST_TEXT_TIMEOUT_FACTOR)

    def _handle(self, message: httpx2.ServerSentEvent, at_ns: int, merger: _ReadMerger) -> bool:
        """Handle a message, and return whether it was progress. A keep-alive is not."""
        data = message.data.strip()
        if self.is_done or not data or message.event == "ping":
            return False
        if data == "[DONE]":
            self.is_done = True
            return True
        try:
            chunk = StreamChunk.model_validate_json(data)
        except ValidationError as error:
            if message.event != "error":
                raise self._failure("sent something that is no part of a reply", data) from error
            chunk = StreamChunk()
        if chunk.error or "error" in (message.event, chunk.kind):
            raise self._failure("failed", error_message(data))
        events = list(self.reader.add(chunk, at_ns))
        for event in events:
            merger.add(event)
        return bool(events)

    def _finish(self) -> Finish:
        match self.reader.finish_reason:
            case None if not self.is_done:
                raise self._failure("closed the stream before the reply's end")
            case "length":
                return "length"
            case "abort" | "error" | "content_filter" as reason:
                raise self._failure("cut the reply short", reason)
        return "tool_calls" if self.reader.has_called else "stop"

    def _failure(self, what: str, detail: str = "") -> PlainError:
        end = f": {self.connection.quoted(detail)}" if detail else "."
        return PlainError(f"{self.connection.server} {what}{end}")
