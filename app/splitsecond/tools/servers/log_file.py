"""Where servers' stderr and the SDK's complaints go, rather than to the terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

log = logging.getLogger(__name__)

_SDK_LOGGERS = ("mcp", "client")


@contextmanager
def server_log(path: Path | None) -> Iterator[TextIO]:
    with ExitStack() as stack:
        file: TextIO = sys.stderr
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(path.open("w", encoding="utf-8", errors="replace"))
        except OSError as error:
            log.warning("Cannot write %s: %s.", path, error.strerror)
        handler = logging.StreamHandler(file)
        for logger in map(logging.getLogger, _SDK_LOGGERS):
            stack.callback(setattr, logger, "propagate", logger.propagate)
            stack.callback(logger.removeHandler, handler)
            logger.propagate = False
            logger.addHandler(handler)
        yield file
