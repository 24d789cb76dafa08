"""Where servers' stderr and the SDK's complaints go, rather than to the terminal."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from splitsecond.escapes import inert
from splitsecond.private_files import open_private

MAX_LOG_BYTES = 5 * 2**20
MAX_READ = 8192
LAST_LINES_S = 1

log = logging.getLogger(__name__)

_SDK_LOGGERS = ("mcp", "client")


class ServerLog:
    """A server may print what it was asked and what it answered, so this can hold chats' words."""

    stream: TextIO  # while it is open

    def __init__(self, path: Path | None) -> None:
        self.name = "the terminal"
        self._path = path
        self._is_muted = False
        self._lock = threading.Lock()

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            self.stream = sys.stderr
            try:
                if self._path:
                    self.stream = stack.enter_context(self._pipe_to(self._path))
                    self.name = str(self._path)
            except OSError as error:
                log.warning("Cannot write %s: %s.", self._path, error.strerror)
            handler = logging.StreamHandler(self.stream)
            for logger in map(logging.getLogger, _SDK_LOGGERS):
                stack.callback(setattr, logger, "propagate", logger.propagate)
                stack.callback(logger.removeHandler, handler)
                logger.propagate = False
                logger.addHandler(handler)
            yield

    def erase(self) -> None:
        """Empty it, and drop all output until `unmute`: a stopped call may go on printing."""
        with self._lock, suppress(FileNotFoundError):
            self._is_muted = True
            if self._path:
                os.truncate(self._path, 0)

    def unmute(self) -> None:
        self._is_muted = False

    @contextmanager
    def _pipe_to(self, path: Path) -> Iterator[TextIO]:
        """A server that was given the file itself could fill the disk."""
        path.parent.mkdir(parents=True, exist_ok=True)
        file = open_private(path, "ab", buffering=0)
        reading, writing = os.pipe()
        copying = threading.Thread(target=self._copy, args=[reading, file], daemon=True)
        copying.start()
        try:
            with os.fdopen(writing, "w", encoding="utf-8", errors="replace") as pipe:
                yield pipe
        finally:
            copying.join(LAST_LINES_S)

    def _copy(self, reading: int, file: BinaryIO) -> None:
        with file, os.fdopen(reading, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(MAX_READ):
                data = inert(line).encode()
                with self._lock, suppress(OSError):  # a full disk must not block the server
                    if file.seek(0, os.SEEK_END) + len(data) > MAX_LOG_BYTES:
                        file.truncate(0)
                    if not self._is_muted:
                        file.write(data)
