"""One reply's trip to a remote server and back."""

from collections.abc import Callable
from dataclasses import dataclass

import httpx2
from pydantic import ValidationError

from splitsecond.engines.remote.chunks import StreamChunk
from splitsecond.engines.remote.connection import Connection, complaint
from splitsecond.engines.remote.read_merger import ReadMerger
from splitsecond.engines.remote.reply_reader import ReplyReader
from splitsecond.errors import PlainError
from splitsecond.protocol.events import Event, Finish
from splitsecond.protocol.quantities import Clock
from splitsecond.suspension import SuspensionMarker, running_clock, running_timeout

FIRST_TEXT_TIMEOUT = 5  # times the usual: loading, queueing and reading may all pass in silence
CLOSING_S = 1  # after its last chunk, a stream that ends leaves the connection for the next


@dataclass
class RemoteCall:
    connection: Connection
    reader: ReplyReader
    tell: Callable[[Event], None]
    clock: Clock
    timeout_s: float
    is_done: bool = False

    async def run(self, path: str, body: object) -> Finish:
        """Raises `PlainError` if the reply does not come whole."""
        marker = SuspensionMarker(running_clock(), self.clock())
        merger = ReadMerger(lambda event: self.tell(marker.marked(event)))
        try:
            async with (
                running_timeout(self._timeout_s) as restart_timeout,
                self.connection.exchange(path, body) as response,
            ):
                async for message in httpx2.EventSource(response):
                    if self._take(message, self.clock(), merger):
                        restart_timeout(self._timeout_s)
        except TimeoutError as error:
            if not (self.is_done or self.reader.finish_reason):
                raise self._failure(f"stalled: nothing came for {self._timeout_s:g} s") from error
        finally:
            merger.flush()
        return self._finish()

    @property
    def _timeout_s(self) -> float:
        if self.is_done:
            return CLOSING_S
        return self.timeout_s * (1 if self.reader.chunks_of_text else FIRST_TEXT_TIMEOUT)

    def _take(self, message: httpx2.ServerSentEvent, at_ns: int, merger: ReadMerger) -> bool:
        """Whether it was news. A server that only keeps the line alive has still stalled."""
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
            raise self._failure("failed", complaint(data))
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

    def _failure(self, what: str, said: str = "") -> PlainError:
        end = f": {self.connection.quoted(said)}" if said else "."
        return PlainError(f"{self.connection.server} {what}{end}")
