"""Where servers' stderr and the SDK's complaints go, rather than to the terminal."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

from splitsecond.escapes import inert

MAX_LOG_BYTES = 5 * 2**20
LONGEST_READ = 8192
LAST_LINES_S = 1

log = logging.getLogger(__name__)

_SDK_LOGGERS = ("mcp", "client")


@dataclass(frozen=True)
class ServerLog:
    name: str
    stream: TextIO


@contextmanager
def server_log(path: Path | None) -> Iterator[ServerLog]:
    with ExitStack() as stack:
        opened = ServerLog("the terminal", sys.stderr)
        try:
            if path:
                opened = ServerLog(str(path), stack.enter_context(_pipe_to(path)))
        except OSError as error:
            log.warning("Cannot write %s: %s.", path, error.strerror)
        handler = logging.StreamHandler(opened.stream)
        for logger in map(logging.getLogger, _SDK_LOGGERS):
            stack.callback(setattr, logger, "propagate", logger.propagate)
            stack.callback(logger.removeHandler, handler)
            logger.propagate = False
            logger.addHandler(handler)
        yield opened


@contextmanager
def _pipe_to(path: Path) -> Iterator[TextIO]:
    """A server that was given the file itself could fill the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("wb", buffering=0)
    reading, writing = os.pipe()
    copying = threading.Thread(target=_copy, args=[reading, file], daemon=True)
    copying.start()
    try:
        with os.fdopen(writing, "w", encoding="utf-8", errors="replace") as pipe:
            yield pipe
    finally:
        copying.join(LAST_LINES_S)


def _copy(reading: int, file: BinaryIO) -> None:
    with file, os.fdopen(reading, encoding="utf-8", errors="replace") as pipe:
        while line := pipe.readline(LONGEST_READ):
            data = inert(line).encode()
            with suppress(OSError):  # a full disk must not block the server
                if file.tell() + len(data) > MAX_LOG_BYTES:
                    file.truncate(file.seek(0))
                file.write(data)
