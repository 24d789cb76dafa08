"""The engine's log. The bindings' own logger confuses the levels, and hides errors."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import llama_cpp

from splitsecond.errors import PlainError

_WARNING, _ERROR = 3, 4

# What the engine's errors contain, and what that means for the person who chose the file.
_LOAD_FAILURES = {
    "not within the file bounds": "is truncated. Download it again.",
    "failed to open": "cannot be opened. It may have been moved or deleted.",
    "failed to read": "is truncated or damaged. Download it again.",
    "unknown model architecture": "has an architecture that this engine does not know.",
    "unknown pre-tokenizer": "has a tokenizer that this engine does not know.",
    "alloc": "does not fit in memory. Try a smaller model or quantisation.",
}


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

    def load_failure(self, path: Path) -> PlainError:
        errors = "".join(self.errors).replace(str(path), "")
        meanings = (meaning for sign, meaning in _LOAD_FAILURES.items() if sign in errors)
        unknown = "is damaged, or is not a language model that this engine can run."
        return PlainError(f"{path} {next(meanings, unknown)}")

    def _receive(self, level: int, raw: bytes, _user_data: object) -> None:
        text = raw.decode(errors="replace")
        if level in (_WARNING, _ERROR):
            sys.stderr.write(text)
        if level == _ERROR:
            self.errors = [*self.errors[-7:], text]
        if self._listener:
            self._listener(text)
