"""Resuming a tool call that the token limit or Stop cut short.

Events hold a call's name and arguments, but not its markup. A cut can fall inside the markup, so
the worker remembers it. Otherwise a small limit would end every attempt at the same place.
"""

from collections import OrderedDict
from typing import NamedTuple

from splitsecond.protocol.request import PartialToolCall
from splitsecond.worker.output.tool_call_formats import ToolCallFormat

MAX_REMEMBERED = 1024


class CallStart(NamedTuple):
    head: str = ""
    arguments: str = ""
    markup: str = ""  # This is an unfinished head or closing.

    @property
    def text(self) -> str:
        return self.head + self.arguments + self.markup


class PartialCalls:
    def __init__(self, call_format: ToolCallFormat) -> None:
        self._format = call_format
        self._markup = OrderedDict[str, str]()  # The keys are request ids, oldest first.

    def note(self, request_id: str, markup: str) -> None:
        self._markup.pop(request_id, None)
        if markup:
            self._markup[request_id] = markup
        if len(self._markup) > MAX_REMEMBERED:
            self._markup.popitem(last=False)

    def starts(self, request_id: str, call: PartialToolCall) -> list[CallStart]:
        """List the points from which the call could resume, the furthest first."""
        head = self._format.opening(call.name) if call.name else ""
        markup = self._markup.get(request_id, "")
        return [CallStart(head, call.arguments, markup), CallStart(head, call.arguments)]
