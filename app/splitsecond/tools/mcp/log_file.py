"""The log that keeps MCP servers' stderr and the SDK's warnings off the terminal."""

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
MAX_READ_CHARACTERS = 8192
LAST_LINES_S = 1

log = logging.getLogger(__name__)

_SDK_LOGGERS = ("mcp", "client")


class ServerLog:
    """The servers' log. It can hold a chat's words, as a server may print its calls and results."""

    stream: TextIO  # `opened` sets it.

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
        """Empty the log. Drop all output until `unmute`, as a stopped call may go on printing."""
        with self._lock, suppress(FileNotFoundError):
            self._is_muted = True
            if self._path:
                os.truncate(self._path, 0)

    def unmute(self) -> None:
        self._is_muted = False

    @contextmanager
    def _pipe_to(self, path: Path) -> Iterator[TextIO]:
        """Yield a pipe to the file, since a server with the file itself could fill the disk."""
        path.parent.mkdir(parents=True, exist_ok=True)
        file = open_private(path, "ab", buffering=0)
        read_fd, write_fd = os.pipe()
        copying = threading.Thread(target=self._copy, args=[read_fd, file], daemon=True)
        copying.start()
        try:
            with os.fdopen(write_fd, "w", encoding="utf-8", errors="replace") as pipe:
                yield pipe
        finally:
            copying.join(LAST_LINES_S)

    def _copy(self, read_fd: int, file: BinaryIO) -> None:
        with file, os.fdopen(read_fd, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(MAX_READ_CHARACTERS):
                data = inert(line).encode()
                with self._lock, suppress(OSError):  # A full disk must not block the server.
                    if file.seek(0, os.SEEK_END) + len(data) > MAX_LOG_BYTES:
                        file.truncate(0)
                    if not self._is_muted:
                        file.write(data)
