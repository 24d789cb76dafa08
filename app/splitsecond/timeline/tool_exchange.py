"""A round whose calls were taken up, as the model is told of it in later rounds and turns."""

from itertools import zip_longest
from typing import NamedTuple

from splitsecond.protocol.request import Picture, ToolCall
from splitsecond.timeline.round import Round
from splitsecond.timeline.tool_use import ToolUse

STOPPED_TOOL = "This call was stopped while it ran. It may have done some of its work."
UNRUN_TOOL = "This call was not run. Make it again if you still need it."


class CallResult(NamedTuple):
    call: ToolCall
    text: str
    pictures: tuple[Picture, ...] = ()


class ToolExchange(NamedTuple):
    """A round with a call that was answered or had begun to run, and the text before its calls."""

    reasoning: str
    answer: str
    round: Round

    @property
    def results(self) -> list[CallResult]:
        """Return a result for every call, because templates and servers expect one for each."""
        return [_result(*pair) for pair in zip_longest(self.round.calls, self.round.uses)]


def _result(call: ToolCall, use: ToolUse | None) -> CallResult:
    if use and use.answered:
        return CallResult(call, use.answered.text, use.answered.pictures)
    return CallResult(call, STOPPED_TOOL if use and use.started else UNRUN_TOOL)
