"""A round's tool calls, put together from the parts in its emissions."""

from splitsecond.protocol.events import CallPart, Emission, joined_parts
from splitsecond.protocol.request import ToolCall


class CallParts:
    def __init__(self) -> None:
        self._parts: dict[int, list[CallPart]] = {}
        self._calls: list[ToolCall] | None = []  # Each new part outdates these.

    def add(self, emission: Emission) -> None:
        for part in emission.calls:
            self._parts.setdefault(part.index, []).append(part)
            self._calls = None

    def end(self) -> None:
        """Drop any markup that began no further call, now that the calls are complete."""
        self._calls = [call for call in self.calls if call.name or call.arguments] or None

    @property
    def calls(self) -> list[ToolCall]:
        if self._calls is None:
            self._calls = list(map(_joined, self._parts.values()))
        return self._calls


def _joined(parts: list[CallPart]) -> ToolCall:
    [whole] = joined_parts(parts)
    return ToolCall(whole.name, whole.arguments, whole.id, whole.extra)
