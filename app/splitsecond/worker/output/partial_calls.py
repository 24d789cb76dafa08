"""Resuming tool calls that the token limit or Stop cut short.

Events hold a call's name and arguments, but not its markup, so the worker remembers its tokens.
Otherwise a small limit would end every attempt at the same place.
"""

import threading
from collections import OrderedDict
from typing import NamedTuple

MAX_REMEMBERED = 64


class CallStart(NamedTuple):
    text: str = ""
    tokens: tuple[int, ...] = ()
    forced: tuple[int, ...] = ()  # These tokens follow, and are generated again.
    complete_calls: int = 0


class PartialCalls:
    def __init__(self) -> None:
        self._starts = OrderedDict[str, CallStart]()  # The keys are request ids, oldest first.
        self._lock = threading.Lock()

    def note(self, request_id: str, start: CallStart | None) -> None:
        with self._lock:
            self._starts.pop(request_id, None)
            if start:
                self._starts[request_id] = start
            if len(self._starts) > MAX_REMEMBERED:
                self._starts.popitem(last=False)

    def start_of(self, request_id: str) -> CallStart:
        return self._starts.get(request_id, CallStart())

    def forget(self) -> None:
        with self._lock:
            self._starts.clear()
