"""A remote reply's tool calls: telling them apart, and putting their parts in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import orjson

from splitsecond.engines.remote.chunks import ToolCallDelta
from splitsecond.protocol.events import CallPart, Emission, Event, joined_parts


@dataclass
class _Call:
    index: int
    server_index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""


class CallNumberer:
    """It gives each call an index of its own. Some servers give all of them 0, or none."""

    def __init__(self, *, keeps_several: bool) -> None:
        self._keeps_several = keeps_several
        self._calls: list[_Call] = []

    def part_of(self, delta: ToolCallDelta) -> CallPart:
        call = self._call_of(delta)
        # Some servers repeat a call's name and id in each delta, or give several calls one id.
        name = "" if delta.name == call.name else delta.name
        is_id_new = not call.id and all(other.id != delta.id for other in self._calls)
        call_id = (delta.id or "") if is_id_new else ""
        call.id += call_id
        call.name += name
        call.arguments += delta.arguments
        if call.index and not self._keeps_several:
            return CallPart()  # The call is dropped, but its tokens and their time still count.
        return CallPart(name, delta.arguments, call.index, call_id, delta.extra_content)

    def _call_of(self, delta: ToolCallDelta) -> _Call:
        candidates = [call for call in self._calls if delta.index in (None, call.server_index)]
        same_id = [call for call in candidates if call.id == delta.id != ""]
        if candidates:
            call = (same_id or candidates)[-1]
            if not _begins_another(delta, call):
                return call
        self._calls.append(_Call(len(self._calls), delta.index))
        return self._calls[-1]


def _begins_another(delta: ToolCallDelta, call: _Call) -> bool:
    if not (delta.name and call.name):
        return False
    if delta.id and call.id and delta.id != call.id:
        return True
    if delta.name != call.name:  # Before any arguments, it may be the rest of the name.
        return bool(call.arguments or delta.arguments)
    is_empty_repeat = bool(delta.id) and not delta.arguments
    return not is_empty_repeat and _is_complete(call.arguments)


class CallSequencer:
    """It passes events on, with each call's parts together even if the server interleaves them.

    A call's parts wait until the calls before it are complete, and then join a later emission.
    No emission is added or retimed, so the figures are those of the stream as it arrived.
    """

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._index = 0
        self._arguments = ""
        self._waiting: list[CallPart] = []
        self._held: Emission | None = None  # If the stream ends here, it takes the waiting parts.

    def add(self, event: Event) -> None:
        if not isinstance(event, Emission):
            self._emit(event)
            return
        if self._held:
            self._emit(self._held)
            self._held = None
        if event.calls:
            # Only spaces could validly follow a complete call, so late parts are dropped.
            self._waiting += [part for part in event.calls if part.index >= self._index]
            event = with_calls(event, self._take_ready() or [CallPart(index=self._index)])
        if self._waiting:
            self._held = event
        else:
            self._emit(event)

    def flush(self) -> None:
        if held := self._held:
            rest = sorted(self._waiting, key=lambda part: part.index)
            self._held, self._waiting = None, []
            self._emit(with_calls(held, [*held.calls, *rest]))

    def _take_ready(self) -> list[CallPart]:
        ready: list[CallPart] = []
        while True:
            own = [part for part in self._waiting if part.index == self._index]
            self._waiting = [part for part in self._waiting if part.index != self._index]
            self._arguments += "".join(part.arguments for part in own)
            ready += own
            if not (self._waiting and _is_complete(self._arguments)):
                return ready
            self._index += 1
            self._arguments = ""


def with_calls(emission: Emission, parts: Sequence[CallPart]) -> Emission:
    """Return the emission with these parts, of which neighbours from one call are joined."""
    joined = joined_parts(parts)
    return replace(emission, call=joined[0] if joined else None, later_calls=joined[1:])


def _is_complete(arguments: str) -> bool:
    if not arguments.rstrip().endswith("}"):
        return False
    try:
        orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return False
    return True
