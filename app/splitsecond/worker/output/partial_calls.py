"""Going on with a call that the token limit or Stop cut short.

Events hold a call's name and arguments, but not its markup. A cut can fall inside that, so the
worker remembers it. Otherwise a small limit would end each try at the same place.
"""

from collections import OrderedDict
from typing import NamedTuple

from splitsecond.protocol.request import PartialToolCall
from splitsecond.worker.output.tool_call_formats import ToolCallFormat

MAX_REMEMBERED = 1024


class CallStart(NamedTuple):
    head: str = ""
    arguments: str = ""
    markup: str = ""  # a part of the head, or of the closing

    @property
    def text(self) -> str:
        return self.head + self.arguments + self.markup


class PartialCalls:
    def __init__(self, call_format: ToolCallFormat) -> None:
        self._format = call_format
        self._markup = OrderedDict[str, str]()  # by request, the latest last

    def note(self, request_id: str, markup: str) -> None:
        self._markup.pop(request_id, None)
        if markup:
            self._markup[request_id] = markup
        if len(self._markup) > MAX_REMEMBERED:
            self._markup.popitem(last=False)

    def starts(self, request_id: str, call: PartialToolCall) -> list[CallStart]:
        """List where the call could go on from, the furthest first."""
        call_format = self._format
        head = (
            f"{call_format.marker}{call_format.gap}{call_format.head(call.name)}"
            if call.name
            else ""
        )
        markup = self._markup.get(request_id, "")
        return [CallStart(head, call.arguments, markup), CallStart(head, call.arguments)]
