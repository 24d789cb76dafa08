"""The engine's log. The bindings' own logger confuses the levels, and hides errors."""

import ctypes
import sys
from collections.abc import Callable
from typing import ClassVar

import llama_cpp

_WARNING, _ERROR = 3, 4


class EngineLog:
    """Sends warnings and errors to stderr, until another takes its place."""

    # The engine has one callback for the whole process, and crashes if that is collected.
    _installed: ClassVar["EngineLog"]

    def __init__(self, listener: Callable[[str], None] | None = None) -> None:
        self.errors: list[str] = []
        self._listener = listener
        self._callback = llama_cpp.llama_log_callback(self._receive)
        llama_cpp.llama_log_set(self._callback, ctypes.c_void_p())
        EngineLog._installed = self

    def _receive(self, level: int, raw: bytes, _user_data: object) -> None:
        text = raw.decode(errors="replace")
        if level in (_WARNING, _ERROR):
            sys.stderr.write(text)
        if level == _ERROR:
            self.errors = [*self.errors[-7:], text]
        if self._listener:
            self._listener(text)
