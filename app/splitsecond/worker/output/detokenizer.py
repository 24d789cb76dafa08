"""The incremental detokenizer, which releases whole characters and no part of a stop string."""

import codecs
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from splitsecond.protocol.events import CallPart, joined_parts


class TextDelta(NamedTuple):
    text: str
    tokens: int
    made_ns: int  # This is when the last of the tokens was sampled.
    drafted: int = 0
    calls: tuple[CallPart, ...] = ()
    forced: int = 0


def joined(deltas: Iterable[TextDelta | None]) -> TextDelta | None:
    parts = [delta for delta in deltas if delta]
    if len(parts) < 2:
        return parts[0] if parts else None
    texts, tokens, _, drafted, calls, forced = zip(*parts, strict=True)
    all_calls = joined_parts(chain(*calls))
    return TextDelta(
        "".join(texts), sum(tokens), parts[-1].made_ns, sum(drafted), all_calls, sum(forced)
    )


class IncrementalDetokenizer:
    def __init__(self, stops: Sequence[str]) -> None:
        self.stop_string: str | None = None  # It is set once one has ended the text.
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tokens = self._drafted = self._forced = 0
        self._held: list[TextDelta] = []

    @property
    def has_stopped(self) -> bool:
        return self.stop_string is not None

    def add(
        self, piece: bytes, now_ns: int, is_drafted: bool = False, is_forced: bool = False
    ) -> TextDelta | None:
        """Return the text that becomes safe to show with this token, if there is any."""
        self._tokens += 1
        self._drafted += is_drafted
        self._forced += is_forced
        if not (text := self._decoder.decode(piece)):
            return None
        self._held.append(self._decoded(text, now_ns))
        if not self._stops:
            return self.flush()
        held = "".join(part.text for part in self._held)
        # The stop string that ends first wins, as it would if each character were a token.
        if found := [stop for stop in self._stops if stop in held]:
            first = min(found, key=lambda stop: (held.find(stop) + len(stop), -len(stop)))
            self.stop_string = first
            return self._stop_at(held.find(first))
        return self._release(self._parts_within(self._safe_length(held)))

    def flush(self) -> TextDelta | None:
        return self._release(len(self._held))

    def add_call(
        self,
        piece: bytes,
        calls: Iterable[CallPart],
        now_ns: int,
        is_drafted: bool = False,
        is_forced: bool = False,
    ) -> TextDelta | None:
        """Release a token that is part of a call, and all that is held. `piece` is its text."""
        text = self.add(piece, now_ns, is_drafted, is_forced)
        if self.has_stopped:
            return text
        return joined([text, self.flush(), self._decoded("", now_ns, joined_parts(calls))])

    def _decoded(self, text: str, now_ns: int, calls: tuple[CallPart, ...] = ()) -> TextDelta:
        """Return a delta that counts the tokens since the last whole character."""
        delta = TextDelta(text, self._tokens, now_ns, self._drafted, calls, self._forced)
        self._tokens = self._drafted = self._forced = 0
        return delta

    def _stop_at(self, length: int) -> TextDelta | None:
        """Release the text before a stop string. Tokens wholly inside it are not counted."""
        delta = self._release(self._parts_within(length - 1) + 1) if length else None
        self._held.clear()
        return delta and delta._replace(text=delta.text[:length])

    def _safe_length(self, held: str) -> int:
        """Return the length of the text before anything that may begin a stop string."""
        for start in range(len(held)):
            if any(stop.startswith(held[start:]) for stop in self._stops):
                return start
        return len(held)

    def _parts_within(self, length: int) -> int:
        for index, part in enumerate(self._held):
            length -= len(part.text)
            if length < 0:
                return index
        return len(self._held)

    def _release(self, count: int) -> TextDelta | None:
        parts, self._held = self._held[:count], self._held[count:]
        return joined(parts)
