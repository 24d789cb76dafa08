"""The life of a tool call between two rounds: the wait for approval, and the tool's run."""

from collections.abc import Iterable

from splitsecond.protocol.events import Event, Finished, ToolAnswered, ToolAsked, ToolStarted
from splitsecond.protocol.quantities import NS_PER_MS


class ToolUse:
    def __init__(self, asked: ToolAsked) -> None:
        self.asked = asked
        self.started: ToolStarted | None = None
        self.answered: ToolAnswered | None = None
        self.finished: Finished | None = None  # It is set if the reply ended during the call.

    def add(self, event: Event) -> None:
        match event:
            case ToolStarted():
                self.started = event
            case ToolAnswered():
                self.answered = event
            case Finished():
                self.finished = event

    @property
    def awaits_approval(self) -> bool:
        return self.asked.needs_approval and not (self.started or self.answered or self.finished)

    @property
    def is_running(self) -> bool:
        return bool(self.started) and not (self.answered or self.finished)

    @property
    def approval_ms(self) -> float | None:
        end = (self.started or self._end) if self.asked.needs_approval else None
        return (end.at_ns - self.asked.at_ns) / NS_PER_MS if end else None

    @property
    def tool_ms(self) -> float | None:
        return self.running_ms(self._end.at_ns) if self._end else None

    def running_ms(self, now_ns: int) -> float | None:
        return (now_ns - self.started.at_ns) / NS_PER_MS if self.started else None

    @property
    def _end(self) -> ToolAnswered | Finished | None:
        """Return the event that ended the call, or None if it is open or a crash hid its end."""
        is_seen = self.finished and self.finished.finish != "interrupted"
        return self.answered or (self.finished if is_seen else None)


def total_tool_ms(uses: Iterable[ToolUse]) -> float | None:
    """Return the time that tools ran, or None if none ran or any one's time is unknown."""
    times = [use.tool_ms for use in uses if use.started]
    return sum(filter(None, times)) if times and None not in times else None
