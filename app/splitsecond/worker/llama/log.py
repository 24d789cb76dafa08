"""llama.cpp's log. The bindings' own logger confuses the levels, and hides errors."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import llama_cpp

from splitsecond.errors import PlainError

_WARNING, _ERROR = 3, 4

# These map a fragment of llama.cpp's error to an explanation for whoever chose the file.
_LOAD_FAILURES = {
    "not within the file bounds": "is truncated. Download it again.",
    "failed to open": "cannot be opened. It may have been moved or deleted.",
    "failed to read": "is truncated or damaged. Download it again.",
    "unknown model architecture": "has an architecture that this engine does not know.",
    "unknown pre-tokenizer": "has a tokenizer that this engine does not know.",
    "alloc": "does not fit in memory. Try a smaller model or quantisation.",
}


class EngineLog:
    """A log that sends warnings and errors to stderr, until a newer log replaces it."""

    # The engine has one callback for the whole process, and crashes if that is collected.
    _installed: ClassVar["EngineLog"]

    def __init__(self, listener: Callable[[str], None] | None = None) -> None:
        self.errors: list[str] = []
        self._listener = listener
        self._callback = llama_cpp.llama_log_callback(self._receive)
        llama_cpp.llama_log_set(self._callback, ctypes.c_void_p())
        EngineLog._installed = self

    def load_failure(self, path: Path) -> PlainError:
        unknown = "is damaged, or is not a language model that this engine can run."
        return self.explain(path, _LOAD_FAILURES, unknown)

    def explain(self, path: Path, meanings: dict[str, str], unknown: str) -> PlainError:
        errors = "".join(self.errors).replace(str(path), "")
        found = (meaning for fragment, meaning in meanings.items() if fragment in errors)
        return PlainError(f"{path} {next(found, unknown)}")

    def _receive(self, level: int, raw: bytes, _user_data: object) -> None:
        text = raw.decode(errors="replace")
        if level in (_WARNING, _ERROR):
            sys.stderr.write(text)
        if level == _ERROR:
            self.errors = [*self.errors[-7:], text]
        if self._listener:
            self._listener(text)
